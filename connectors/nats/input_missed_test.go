package nats_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// A missedReader reads one input in several runs on one state, and keeps what they give.
type missedReader struct {
	state   *flowtest.State
	input   nats.Input
	records flowtest.Recorder[string]
	rejects flowtest.Recorder[flow.Reject]
	missed  int64
}

func (r *missedReader) run(ctx context.Context) error {
	var stats *flow.StageStats
	defer func() { r.missed += stats.Missed.Load() }()
	return r.state.Run(ctx, flow.Options{}, func(p *flow.Pipeline) {
		reading(r.input, &r.records)(p)
		r.rejects.Record(p.Rejects())
		stats = &p.Stages()[0].Stats
	})
}

func TestRemovedMessagesAreRejectedOnce(t *testing.T) {
	t.Parallel()
	purge := func(ctx context.Context, s jetstream.Stream) error { return s.Purge(ctx, jetstream.WithPurgeKeep(1)) }
	remove := func(seq uint64) func(context.Context, jetstream.Stream) error {
		return func(ctx context.Context, s jetstream.Stream) error { return s.DeleteMsg(ctx, seq) }
	}
	for name, c := range map[string]struct {
		subject string
		remove  func(context.Context, jetstream.Stream) error
		records []string
		cause   string
		missed  int64
	}{
		"the oldest":                 {"in.*", purge, []string{"1", "4"}, "#2: stream IN removed sequences 2 to 3", 2},
		"the oldest, of one subject": {"in.a", purge, []string{"1", "4"}, "sequences 2 to 3", 2},
		"one in between":             {"in.*", remove(3), []string{"1", "2", "4"}, "sequences 3 to 3", 1},
		"the newest":                 {"in.*", remove(4), []string{"1", "2", "3"}, "sequences 4 to 4", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, js, stream := newInput(t)
			r := &missedReader{state: newState(t), input: nats.Input{URL: server.URL + "/" + c.subject}}
			expect.NoError(t, publish(js, "in.a", "1"))
			expect.NoError(t, r.run(t.Context()))
			expect.NoError(t, publish(js, "in.a", "2", "3", "4"))
			expect.NoError(t, c.remove(t.Context(), stream))
			for range 2 {
				expect.NoError(t, r.run(t.Context()))
			}
			wantSame(t, r.records.Items(), c.records)
			expect.Equal(t, []int64{int64(len(r.rejects.Items())), r.missed}, []int64{1, c.missed})
			expect.Error(t, r.rejects.Items()[0], c.cause)
		})
	}
}

func TestGapsThatAreNoLoss(t *testing.T) {
	t.Parallel()
	server, js, stream := newInput(t)
	expect.NoError(t, publish(js, "in.a", "1", "deleted before the first run", "3"))
	expect.NoError(t, stream.DeleteMsg(t.Context(), 2))
	whole := &missedReader{state: newState(t), input: nats.Input{URL: server.URL + "/in.*"}}
	expect.NoError(t, whole.run(t.Context()))
	wantSame(t, whole.records.Items(), []string{"1", "3"})

	// Another subject's messages pass by and expire.
	narrow := &missedReader{state: newState(t), input: nats.Input{URL: server.URL + "/in.a"}}
	expect.NoError(t, publish(js, "in.b", "4", "5"))
	expect.NoError(t, narrow.run(t.Context()))
	expect.NoError(t, stream.Purge(t.Context()))
	expect.NoError(t, narrow.run(t.Context()))
	expect.Equal(t, []int64{whole.missed, narrow.missed}, []int64{0, 0})
}

func TestIdleSubscriptionKeepsUpWithOtherSubjects(t *testing.T) {
	t.Parallel()
	server, js, stream := newInput(t)
	r := &missedReader{state: newState(t), input: nats.Input{URL: server.URL + "/in.a"}}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	pipelines := make(chan *flow.Pipeline, 1)
	wait := background(func() error {
		return r.state.Run(ctx, flow.Options{Interval: 10 * time.Millisecond}, func(p *flow.Pipeline) {
			reading(nats.Input{URL: r.input.URL, Watch: true}, &r.records)(p)
			pipelines <- p
		})
	})
	p := <-pipelines
	expect.NoError(t, publish(js, "in.a", "1"))
	waitFor(t, "the message", func() bool { return len(r.records.Items()) == 1 })
	saved := func() string {
		position, err := p.Store().Get(ctx, "positions", p.Stages()[0].ID())
		expect.NoError(t, err)
		return string(position)
	}
	waitFor(t, "its checkpoint", func() bool { return strings.Contains(saved(), `"Seq":1`) })
	before := saved()
	expect.NoError(t, publish(js, "in.b", "2"))
	waitFor(t, "the bookmark to move", func() bool { return saved() != before })
	stop()
	expect.NoError(t, wait())
	expect.NoError(t, stream.Purge(t.Context()))
	expect.NoError(t, r.run(t.Context()))
	expect.Equal(t, r.missed, 0)
}

func TestSubscriptionThatRetentionOvertakes(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	natstest.CreateStream(t, server.URL, jetstream.StreamConfig{Name: "IN", Subjects: []string{"in"}, MaxMsgs: 10})
	js, proxy, lines := natstest.Connect(t, server.URL), natstest.NewProxy(t, server.URL), numbered("a", 31)
	r := &missedReader{state: newState(t), input: nats.Input{URL: proxy.URL + "/in", Watch: true}}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	wait := background(func() error { return r.run(ctx) })
	expect.NoError(t, publish(js, "in", lines[0]))
	waitFor(t, "the first message", func() bool { return len(r.records.Items()) == 1 })
	proxy.Cut()
	expect.NoError(t, publish(js, "in", lines[1:]...))
	proxy.Mend()
	waitFor(t, "the rest", func() bool { return len(r.records.Items()) == 11 })
	stop()
	expect.NoError(t, wait())
	expect.Equal(t, []int64{int64(len(r.rejects.Items())), r.missed}, []int64{1, 20})
	expect.Error(t, r.rejects.Items()[0], "sequences 2 to 21")
}
