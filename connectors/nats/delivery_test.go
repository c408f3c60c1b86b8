package nats_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

func TestSinkConformance(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, config jetstream.StreamConfig) {
		url := natstest.Start(t).URL
		expect.NoError(t, flowtest.TestSink(func() flowtest.Sink {
			subject := newSubject()
			config.Name, config.Subjects = subject, []string{subject}
			natstest.CreateStream(t, url, config)
			return flowtest.Sink{
				Write: func(in flow.Stream[string]) { nats.Publish(in, codec.Lines(), url+"/"+subject) },
				Read:  func() ([]string, error) { return natstest.Bodies(t, url, subject), nil },
			}
		}))
	})
}

func TestLostAcknowledgementsAndLongOutage(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, config jetstream.StreamConfig) {
		url := natstest.Start(t).URL
		natstest.CreateStream(t, url, config)
		proxy, lines := natstest.NewProxy(t, url), numbered("a", 6000)
		proxy.MuteAt(lines[1999])
		log, logs := newLog()
		p := flow.New(flow.Options{Log: log})
		publishing(nats.Output{URL: proxy.URL + "/out"}, lines)(p)
		wait := background(func() error { return p.Run(t.Context()) })
		natstest.Await(t, url, "out", 2000)
		proxy.Cut()
		stats := &p.Stages()[1].Stats
		waitFor(t, "the stage to be down", stats.Down.Load)
		outlastWindow(t, url, "out")
		stop := produce(t, url, "out")
		proxy.Mend()
		expect.NoError(t, wait())
		stop()
		wantSame(t, ours(t, url, "out"), lines)
		if n := logs.FilterMessageSnippet("waiting for NATS;").Len(); n != 1 || stats.Down.Load() || stats.Records.Load() != 6000 {
			t.Errorf("logged the outage %d times, down %v, counted %d", n, stats.Down.Load(), stats.Records.Load())
		}
	})
}

// A crashingStore fails the save in which an output would record that it has published.
type crashingStore struct{ checkpoint.Store }

func (s crashingStore) Save(ctx context.Context, delta checkpoint.Delta) error {
	for _, changes := range delta {
		if changes.Values["progress"] != nil {
			return flowtest.ErrCrash
		}
	}
	return s.Store.Save(ctx, delta)
}

// crashAfterPublishing leaves a state whose commit is done and not recorded.
func crashAfterPublishing(t *testing.T, build func(*flow.Pipeline)) *flowtest.State {
	t.Helper()
	state := newState(t)
	store, err := checkpoint.Open(state.Dir)
	expect.NoError(t, err)
	defer store.Close()
	if err := run(t.Context(), flow.Options{Store: crashingStore{store}}, build); !errors.Is(err, flowtest.ErrCrash) {
		t.Fatalf("got %v, want a crash", err)
	}
	return state
}

func TestIdenticalRecordsSurviveALateRestart(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, config jetstream.StreamConfig) {
		url := natstest.Start(t).URL
		natstest.CreateStream(t, url, config)
		output, lines := nats.Output{URL: url + "/out"}, slices.Repeat([]string{"same"}, 2500)
		state := crashAfterPublishing(t, publishing(output, lines))
		outlastWindow(t, url, "out")
		expect.NoError(t, state.Run(t.Context(), flow.Options{}, publishing(output, lines, lines[:3])))
		wantSame(t, ours(t, url, "out"), slices.Repeat([]string{"same"}, 2503))
	})
}

func TestUnconfirmedMessagesThatTheStreamHasRemoved(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, config jetstream.StreamConfig) {
		config.Retention = jetstream.WorkQueuePolicy
		lines := numbered("a", 30)
		for name, c := range map[string]struct {
			output nats.Output
			want   int
		}{"resend": {nats.Output{OnGap: nats.Resend}, 30}, "skip": {nats.Output{OnGap: nats.Skip}, 0}, "at least once": {nats.Output{AtLeastOnce: true}, 30}} {
			t.Run(name, func(t *testing.T) {
				url := natstest.Start(t).URL
				stream := natstest.CreateStream(t, url, config)
				strict := publishing(nats.Output{URL: url + "/out"}, lines)
				state := crashAfterPublishing(t, strict)
				outlastWindow(t, url, "out")
				expect.NoError(t, stream.Purge(t.Context()))
				expect.Error(t, state.Run(t.Context(), flow.Options{}, strict), "messages 1 to 30", "between 1 and 32", "OnGap: nats.Resend", "OnGap: nats.Skip")
				c.output.URL = url + "/out"
				expect.NoError(t, state.Run(t.Context(), flow.Options{}, publishing(c.output, lines)))
				info, err := stream.Info(t.Context())
				expect.NoError(t, err)
				if int(info.State.Msgs) != c.want {
					t.Errorf("the stream has %d messages, want %d", info.State.Msgs, c.want)
				}
			})
		}
	})
}

func TestLaterBatchProvesEarlierOnes(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	natstest.CreateStream(t, url, jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out"}, AllowAtomicPublish: true, MaxMsgs: 50})
	lines := numbered("a", 2500)
	build := publishing(nats.Output{URL: url + "/out"}, lines)
	expect.NoError(t, crashAfterPublishing(t, build).Run(t.Context(), flow.Options{}, build))
	wantSame(t, ours(t, url, "out"), lines[2450:])
}

func TestServerLostAcknowledgedMessages(t *testing.T) {
	t.Parallel()
	for name, refill := range map[string]int{"no stream": -1, "now ends at": 2, "another message": 20} {
		t.Run(name, func(t *testing.T) {
			server, state := natstest.Start(t), newState(t)
			output, first, second := nats.Output{URL: server.URL + "/out"}, numbered("a", 10), numbered("b", 10)
			expect.NoError(t, state.Run(t.Context(), flow.Options{}, publishing(output, first)))
			server.Kill()
			expect.NoError(t, os.RemoveAll(server.Dir))
			server.Restart()
			if refill > 0 {
				expect.NoError(t, run(t.Context(), flow.Options{Name: "other"}, publishing(output, slices.Repeat([]string{foreign}, refill))))
			}
			expect.Error(t, state.Run(t.Context(), flow.Options{}, publishing(output, first, second)), "lost messages", "sequence 10", "OnGap: nats.Skip")
			output.OnGap = nats.Skip
			expect.NoError(t, state.Run(t.Context(), flow.Options{}, publishing(output, first, second)))
			wantSame(t, ours(t, server.URL, "out"), second)
		})
	}
}

func TestStateAndSubjectAreBound(t *testing.T) {
	t.Parallel()
	url, state, backup := natstest.Start(t).URL, newState(t), newState(t)
	output, first, second := nats.Output{URL: url + "/out"}, numbered("a", 10), numbered("b", 10)
	expect.NoError(t, run(t.Context(), flow.Options{Name: "other"}, publishing(output, numbered("before", 100))))
	expect.NoError(t, state.Run(t.Context(), flow.Options{}, publishing(output, first)))
	expect.NoError(t, os.CopyFS(backup.Dir, os.DirFS(state.Dir)))
	expect.NoError(t, state.Run(t.Context(), flow.Options{}, publishing(output, first, second)))
	expect.Error(t, backup.Run(t.Context(), flow.Options{}, publishing(output, first, second)), "newer than this state")

	expect.NoError(t, newState(t).Run(t.Context(), flow.Options{Name: "third"}, publishing(output, first)))
	expect.Error(t, newState(t).Run(t.Context(), flow.Options{}, publishing(output, first)), `named "default"`, "flow.Options.Name")
	if got := len(ours(t, url, "out")); got != 130 {
		t.Errorf("the stream has %d messages, want 130", got)
	}
}

func TestFullStreamIsBackpressure(t *testing.T) {
	t.Parallel()
	bothKinds(t, func(t *testing.T, config jetstream.StreamConfig) {
		url := natstest.Start(t).URL
		config.Retention, config.Discard, config.MaxMsgs, config.MaxBytes = jetstream.WorkQueuePolicy, jetstream.DiscardNew, 150, 60_000
		stream := natstest.CreateStream(t, url, config)
		lines := numbered("a", 600)
		for i := 0; i < len(lines); i += 7 { // a small message could overtake such a large one when it is refused
			lines[i] += strings.Repeat("x", 3000)
		}
		log, logs := newLog()
		wait := background(func() error {
			return newState(t).Run(t.Context(), flow.Options{Log: log}, publishing(nats.Output{URL: url + "/out"}, lines))
		})
		waitFor(t, "the log line", func() bool { return logs.FilterMessageSnippet("waiting for NATS;").Len() > 0 })

		consumer, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "worker"})
		expect.NoError(t, err)
		messages, err := consumer.Messages()
		expect.NoError(t, err)
		defer messages.Stop()
		var got []string
		for range lines {
			message, err := messages.Next(jetstream.NextContext(t.Context()))
			expect.NoError(t, err)
			expect.NoError(t, message.DoubleAck(t.Context()))
			got = append(got, string(message.Data()))
		}
		expect.NoError(t, wait())
		wantSame(t, got, lines)
		waits := logs.FilterMessageSnippet("waiting for NATS;").All()
		if cause := waits[0].ContextMap()["cause"].(string); len(waits) != 1 || !strings.Contains(cause, "full") {
			t.Errorf("logged %d waits, the first for %q", len(waits), cause)
		}
	})
}

func TestAbsentServer(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	server.Kill()
	lines := numbered("a", 10)
	build := publishing(nats.Output{URL: server.URL + "/out"}, lines)
	expect.Error(t, run(t.Context(), flow.Options{}, build), "cannot reach", "embedded.Options")

	log, logs := newLog()
	ctx, cancel := context.WithCancel(t.Context())
	stopped := background(func() error { return newState(t).Run(ctx, flow.Options{}, build) })
	wait := background(func() error { return newState(t).Run(t.Context(), flow.Options{Log: log}, build) })
	waitFor(t, "the log line", func() bool { return logs.Len() > 0 })
	cancel()
	if err := stopped(); !errors.Is(err, context.Canceled) {
		t.Errorf("a stopped run returned %v", err)
	}
	server.Restart()
	expect.NoError(t, wait())
	wantSame(t, ours(t, server.URL, "out"), lines)
}

func TestServerWithSmallBatches(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t, "jetstream {limits {batch {max_msgs: 100}}}").URL
	lines := numbered("a", 2500)
	expect.NoError(t, run(t.Context(), flow.Options{}, publishing(nats.Output{URL: url + "/out"}, lines)))
	wantSame(t, ours(t, url, "out"), lines)
}
