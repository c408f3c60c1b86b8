package flowtest_test

import (
	"context"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRecorderConforms(t *testing.T) {
	err := flowtest.TestSink(func() flowtest.Sink {
		r := new(flowtest.Recorder[string])
		return flowtest.Sink{Write: r.Record, Read: func() ([]string, error) { return r.Items(), nil }}
	})
	if err != nil {
		t.Fatal(err)
	}
}

// repeatingSink delivers an intent as often as it is committed.
type repeatingSink struct{ *tableSink }

func (s repeatingSink) Commit(ctx context.Context, intent []byte) error {
	s.table.insertOnce("forget", nil)
	return s.tableSink.Commit(ctx, intent)
}

// eagerSink delivers before the checkpoint.
type eagerSink struct{ *tableSink }

func (s eagerSink) Write(_ context.Context, rows []string) error {
	s.table.insertOnce(rows[0], rows)
	return nil
}

// forgetfulSink commits only what the same run prepared.
type forgetfulSink struct{ *tableSink }

func (s forgetfulSink) Commit(ctx context.Context, intent []byte) error {
	if s.inserts == 0 {
		return nil
	}
	return s.tableSink.Commit(ctx, intent)
}

func TestFaultySinksFail(t *testing.T) {
	for want, spoil := range map[string]func(*tableSink) flow.Sink[string]{
		"interrupted commit":    func(s *tableSink) flow.Sink[string] { return repeatingSink{s} },
		"failure without state": func(s *tableSink) flow.Sink[string] { return eagerSink{s} },
		"crash after save 1":    func(s *tableSink) flow.Sink[string] { return forgetfulSink{s} },
	} {
		err := flowtest.TestSink(func() flowtest.Sink {
			rows := new(table)
			return flowtest.Sink{Read: rows.read, Write: func(in flow.Stream[string]) {
				stage := in.Pipeline().Stage("table")
				flow.To(in, stage, spoil(&tableSink{table: rows, stage: stage}))
			}}
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a failure of %q", err, want)
		}
	}
}

// restartingSource ignores its position.
type restartingSource struct{ journalSource }

func (s restartingSource) Read(ctx context.Context, _ []byte, out *flow.Emitter[string]) error {
	return s.journalSource.Read(ctx, nil, out)
}

func TestFaultySourceFails(t *testing.T) {
	err := flowtest.TestSource(func() flowtest.Source {
		j := new(journal)
		return flowtest.Source{Add: j.add, Read: func(p *flow.Pipeline) flow.Stream[string] {
			return flow.From(p.Stage("journal"), restartingSource{journalSource{journal: j}})
		}}
	})
	if err == nil || !strings.Contains(err.Error(), "restarts: got 6 records, want 3") {
		t.Errorf("got %v, want repeated records", err)
	}
}
