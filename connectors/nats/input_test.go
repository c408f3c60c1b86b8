package nats_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/nats/natsclient"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/operators"
)

func publish(js jetstream.JetStream, subject string, bodies ...string) error {
	var acks []jetstream.PubAckFuture
	for _, body := range bodies {
		ack, err := js.PublishAsync(subject, []byte(body), jetstream.WithStallWait(time.Minute))
		if err != nil {
			return err
		}
		acks = append(acks, ack)
	}
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return err
		}
	}
	return nil
}

func reading(input nats.Input, into *flowtest.Recorder[string]) func(*flow.Pipeline) {
	return func(p *flow.Pipeline) { into.Record(nats.From(p, codec.Lines(), input)) }
}

// newInput starts a server with a stream for in.*.
func newInput(t *testing.T) (*natstest.Server, jetstream.JetStream, jetstream.Stream) {
	server := natstest.Start(t)
	return server, natstest.Connect(t, server.URL), natstest.CreateStream(t, server.URL, jetstream.StreamConfig{Name: "IN", Subjects: []string{"in.*"}})
}

func TestSourceConformance(t *testing.T) {
	t.Parallel()
	server, js, _ := newInput(t)
	expect.NoError(t, flowtest.TestSource(func() flowtest.Source {
		subject := "in." + newSubject()
		url := server.URL + "/" + subject
		return flowtest.Source{
			Add: func(records []string) error {
				var bodies []string
				for some := range slices.Chunk(records, 20) {
					bodies = append(bodies, strings.Join(some, "\n"))
				}
				return publish(js, subject, bodies...)
			},
			Read:  func(p *flow.Pipeline) flow.Stream[string] { return nats.From(p, codec.Lines(), nats.Input{URL: url}) },
			Watch: func(p *flow.Pipeline) flow.Stream[string] { return nats.Subscribe(p, codec.Lines(), url) },
		}
	}))
}

func TestPipelinesChain(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	lines := append([]string{"", "a", "", ""}, numbered("a", 3000)...)
	for _, pack := range []int{0, 100} {
		subject := url + "/" + newSubject()
		var got flowtest.Recorder[string]
		expect.NoError(t, run(t.Context(), flow.Options{}, publishing(nats.Output{URL: subject, Pack: pack}, lines)))
		expect.NoError(t, run(t.Context(), flow.Options{}, reading(nats.Input{URL: subject}, &got)))
		wantSame(t, got.Items(), lines)
	}
}

func TestRanges(t *testing.T) {
	t.Parallel()
	server, js, stream := newInput(t)
	lines := numbered("a", 60)
	expect.NoError(t, publish(js, "in.a", lines...))
	expect.NoError(t, publish(js, "in.other", "other"))
	storedAt := func(i uint64) time.Time {
		message, err := stream.GetMsg(t.Context(), i+1)
		expect.NoError(t, err)
		return message.Time
	}
	for _, c := range []struct {
		input nats.Input
		want  []string
	}{
		{nats.Input{Since: storedAt(10), Until: storedAt(50)}, lines[10:50]},
		{nats.Input{Until: storedAt(3)}, lines[:3]},
		{nats.Input{Since: storedAt(59)}, lines[59:]},
		{nats.Input{Since: storedAt(60)}, nil},
		{nats.Input{StartAtEnd: true}, nil},
	} {
		var got flowtest.Recorder[string]
		c.input.URL = server.URL + "/in.a"
		expect.NoError(t, run(t.Context(), flow.Options{}, reading(c.input, &got)))
		wantSame(t, got.Items(), c.want)
	}

	var got flowtest.Recorder[string]
	state, build := newState(t), reading(nats.Input{URL: server.URL + "/in.a", StartAtEnd: true}, &got)
	expect.NoError(t, state.Run(t.Context(), flow.Options{}, build))
	expect.NoError(t, publish(js, "in.a", "while down"))
	expect.NoError(t, state.Run(t.Context(), flow.Options{}, build))
	wantSame(t, got.Items(), []string{"while down"})
}

func TestSubscriptionOutlastsTheServer(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	js := natstest.Connect(t, server.URL)
	var got flowtest.Recorder[string]
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	wait := background(func() error {
		return run(ctx, flow.Options{}, reading(nats.Input{URL: server.URL + "/in", Watch: true}, &got))
	})
	natstest.CreateStream(t, server.URL, jetstream.StreamConfig{Name: "IN", Subjects: []string{"in"}})
	lines := numbered("a", 200)
	expect.NoError(t, publish(js, "in", lines[:100]...))
	waitFor(t, "the first messages", func() bool { return len(got.Items()) >= 100 })
	server.Restart()
	expect.NoError(t, publish(natstest.Connect(t, server.URL), "in", lines[100:]...))
	waitFor(t, "the rest", func() bool { return len(got.Items()) >= 200 })
	stop()
	expect.NoError(t, wait())
	wantSame(t, got.Items(), lines)
}

func TestInputStreamChanges(t *testing.T) {
	t.Parallel()
	server, js, stream := newInput(t)
	var got flowtest.Recorder[string]
	log, logs := newLog()
	state, input := newState(t), nats.Input{URL: server.URL + "/in.a"}
	read := func() error { return state.Run(t.Context(), flow.Options{Log: log}, reading(input, &got)) }
	expect.NoError(t, publish(js, "in.a", "1"))
	expect.NoError(t, read())

	expect.NoError(t, publish(js, "in.a", "purged", "3"))
	expect.NoError(t, stream.Purge(t.Context(), jetstream.WithPurgeKeep(1)))
	// This pipeline takes no rejects, so the loss stops it unless it is accepted.
	expect.Error(t, read(), "removed sequences 2 to 2", "OnGap: nats.Skip")
	input.OnGap = nats.Skip
	expect.NoError(t, read())
	input.OnGap = nats.Stop
	if logs.FilterMessageSnippet("removed messages before they were read").Len() != 2 {
		t.Errorf("logged %v", logs.All())
	}

	expect.NoError(t, publish(js, "in.a", "4", "deleted", "6"))
	expect.NoError(t, stream.DeleteMsg(t.Context(), 5))
	var all flowtest.Recorder[string]
	expect.NoError(t, run(t.Context(), flow.Options{Log: log}, reading(nats.Input{URL: server.URL + "/in.*"}, &all)))
	if logs.FilterField(zap.Uint64("from", 5)).FilterField(zap.Uint64("to", 5)).Len() != 1 {
		t.Errorf("logged %v", logs.All())
	}

	expect.NoError(t, js.DeleteStream(t.Context(), "IN"))
	expect.Error(t, read(), "no stream stores")
	natstest.CreateStream(t, server.URL, stream.CachedInfo().Config)
	expect.NoError(t, publish(js, "in.a", "a", "b", "c", "d"))
	expect.Error(t, read(), "replaced", "OnGap: nats.Skip")
	input.OnGap = nats.Skip
	expect.NoError(t, read())
	wantSame(t, got.Items(), []string{"1", "3", "a", "b", "c", "d"})
}

func TestUnreadableSubjects(t *testing.T) {
	t.Parallel()
	server, _, _ := newInput(t)
	natstest.CreateStream(t, server.URL, jetstream.StreamConfig{Name: "JOBS", Subjects: []string{"jobs"}, Retention: jetstream.WorkQueuePolicy})
	natstest.CreateStream(t, server.URL, jetstream.StreamConfig{Name: "DEEP", Subjects: []string{"in.a.b"}})
	for subject, want := range map[string]string{"jobs": "limits retention", "in.>": "DEEP, IN", "nothing": "no stream stores"} {
		_, err := natsclient.Connection{}.CheckInput(t.Context(), server.URL+"/"+subject)
		expect.Error(t, err, want)
	}
}

func TestInvalidDecoderStopsTheRun(t *testing.T) {
	t.Parallel()
	server, _, _ := newInput(t)
	decoder := codec.CSV[chan int]()
	expect.Error(t, run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
		new(flowtest.Recorder[chan int]).Record(nats.From(p, decoder, nats.Input{URL: server.URL + "/in.a"}))
	}), decoder.Validate().Error())
}

func TestPrint(t *testing.T) {
	t.Parallel()
	server, js, _ := newInput(t)
	expect.NoError(t, publish(js, "in.a", "one", "{\r\n}\n"))
	expect.NoError(t, run(t.Context(), flow.Options{}, publishing(nats.Output{URL: server.URL + "/in.b", Pack: 2}, []string{"p", "q"})))
	var out strings.Builder
	wait := background(func() error {
		return nats.Print(t.Context(), &out, nats.Input{URL: server.URL + "/in.>", Watch: true}, 4, nil)
	})
	expect.NoError(t, publish(js, "in.a", "new", "too many"))
	expect.NoError(t, wait())
	if want := "one\n{\\r\\n}\np\nq\nnew\n"; out.String() != want {
		t.Errorf("printed %q, want %q", out.String(), want)
	}
}

func TestBacklogGrowsWhileThePipelineIsBlocked(t *testing.T) {
	t.Parallel()
	server, js, _ := newInput(t)
	p, unblock := flow.New(flow.Options{Workers: 1, Store: openLocalStore(t)}), make(chan struct{})
	var got flowtest.Recorder[string]
	got.Record(operators.Filter(nats.Subscribe(p, codec.Lines(), server.URL+"/in.a"), func(string) bool {
		<-unblock
		return true
	}))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	wait := background(func() error { return p.Run(ctx) })
	stats := &p.Stages()[0].Stats
	const body = "ten bytes."
	sent := 0
	send := func(count int) {
		expect.NoError(t, publish(js, "in.a", slices.Repeat([]string{body}, count)...))
		expect.NoError(t, publish(js, "in.other", body))
		sent += count
	}
	waitFor(t, "a backlog", func() bool { send(1); return stats.Backlog.Load() > 0 && stats.BacklogSince.Load() > 0 })
	send(100)
	waitFor(t, "the whole backlog", func() bool { return stats.Bytes.Load()+stats.Backlog.Load() == int64(sent*len(body)) })
	close(unblock)
	waitFor(t, "the backlog to be read", func() bool { return len(got.Items()) == sent && stats.Backlog.Load() == 0 })
	stop()
	expect.NoError(t, wait())
}
