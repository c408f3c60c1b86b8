package nats_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap/zaptest/observer"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// roundTrip publishes to the subject out in two runs with state in NATS, and reads it back.
func roundTrip(t *testing.T, url string, connection nats.Connection) {
	t.Helper()
	lines := numbered("a", 1500)
	output := nats.Output{URL: url + "/out", Connection: connection}
	for _, rounds := range [][][]string{{lines[:1200]}, {lines[:1200], lines[1200:]}} {
		store := openStore(t, url+"/state", nats.StoreOptions{Connection: connection})
		expect.NoError(t, run(t.Context(), flow.Options{Store: store}, publishing(output, rounds...)))
	}
	var got flowtest.Recorder[string]
	expect.NoError(t, run(t.Context(), flow.Options{}, reading(nats.Input{URL: output.URL, Connection: connection}, &got)))
	wantSame(t, got.Items(), lines)
}

// replicas returns the number of replicas of each of a server's streams.
func replicas(t *testing.T, url string) map[string]int {
	counts := map[string]int{}
	for info := range natstest.Connect(t, url).ListStreams(t.Context()).Info() {
		counts[info.Config.Name] = info.Config.Replicas
	}
	return counts
}

func TestLoneLeafNode(t *testing.T) {
	t.Parallel()
	hub, leaf := natstest.StartLeaf(t)
	roundTrip(t, leaf.URL, nats.Connection{})
	expect.Equal(t, replicas(t, leaf.URL), map[string]int{"OUT": 1, "KV_state": 1})
	expect.Equal(t, replicas(t, hub.URL), map[string]int{})

	store := openStore(t, leaf.URL+"/state", nats.StoreOptions{})
	expect.NoError(t, natstest.Connect(t, leaf.URL).DeleteKeyValue(t.Context(), "state"))
	expect.Error(t, store.Save(t.Context(), put("k", "v")), "lost state")
}

func TestDomain(t *testing.T) {
	t.Parallel()
	hub, leaf := natstest.StartLeaf(t)
	inHub := nats.Connection{Domain: "hub"}
	roundTrip(t, leaf.URL, inHub)
	expect.Equal(t, replicas(t, hub.URL), map[string]int{"OUT": 1, "KV_state": 1})
	expect.Equal(t, replicas(t, leaf.URL), map[string]int{})

	// A recovery searches the stream in the other domain.
	lines := numbered("b", 100)
	build := publishing(nats.Output{URL: leaf.URL + "/recovered", Connection: inHub}, lines)
	expect.NoError(t, crashAfterPublishing(t, build).Run(t.Context(), flow.Options{}, build))
	wantSame(t, ours(t, hub.URL, "recovered"), lines)

	natstest.CreateStream(t, leaf.URL, jetstream.StreamConfig{Name: "LOCAL", Subjects: []string{"both"}})
	natstest.CreateStream(t, hub.URL, jetstream.StreamConfig{Name: "REMOTE", Subjects: []string{"both"}})
	err := run(t.Context(), flow.Options{}, publishing(nats.Output{URL: leaf.URL + "/both", Connection: inHub}, numbered("c", 2000)))
	expect.Error(t, err, "stream LOCAL, outside domain hub")

	err = run(t.Context(), flow.Options{}, publishing(nats.Output{URL: leaf.URL + "/out", Connection: nats.Connection{Domain: "a.b"}}))
	expect.Error(t, err, "one word")
}

func TestClusterGetsThreeReplicas(t *testing.T) {
	t.Parallel()
	url := natstest.StartCluster(t).URL
	roundTrip(t, url, nats.Connection{})
	expect.Equal(t, replicas(t, url), map[string]int{"OUT": 3, "KV_state": 3})
}

// In a rolling restart a stream with one replica is offline, while the other servers
// go on answering.
func TestOfflineStreamIsWaitedFor(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t)
	natstest.CreateStream(t, cluster.URL, jetstream.StreamConfig{Name: "KV_state", Subjects: []string{"$KV.state.>", "out"}, Discard: jetstream.DiscardNew, AllowAtomicPublish: true})
	host := cluster.Leader("KV_state")
	host.Kill()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	lines, url := numbered("a", 100), cluster.URL+"/out"
	outputLog, outputLogs := newLog()
	inputLog, inputLogs := newLog()
	storeLog, storeLogs := newLog()
	js := natstest.Connect(t, cluster.URL)
	waitFor(t, "the stream to be offline", func() bool {
		_, err := js.Stream(ctx, "KV_state")
		return strings.Contains(fmt.Sprint(err), "offline")
	})
	var got flowtest.Recorder[string]
	output := flow.New(flow.Options{Log: outputLog, Store: openLocalStore(t)})
	publishing(nats.Output{URL: url}, lines)(output)
	published := background(func() error { return output.Run(ctx) })
	read := background(func() error {
		return run(ctx, flow.Options{Log: inputLog}, reading(nats.Input{URL: url, Watch: true}, &got))
	})
	opened := background(func() error {
		store, err := nats.OpenStore(ctx, cluster.URL+"/state", nats.StoreOptions{Wait: true, Log: storeLog})
		if err != nil {
			return err
		}
		return store.Close()
	})
	for _, logs := range []*observer.ObservedLogs{outputLogs, inputLogs, storeLogs} {
		waitFor(t, "the outage to be logged", func() bool { return logs.FilterMessageSnippet("waiting for NATS;").Len() > 0 })
	}
	waitFor(t, "the output to be down", output.Stages()[1].Stats.Down.Load)

	host.Restart()
	expect.NoError(t, published())
	expect.NoError(t, opened())
	waitFor(t, "the messages", func() bool { return len(got.Items()) >= len(lines) })
	stop()
	expect.NoError(t, read())
	wantSame(t, got.Items(), lines)
}

func TestOneSubjectOnTwoServersInEitherOrder(t *testing.T) {
	t.Parallel()
	first, second, state := natstest.Start(t).URL, natstest.Start(t).URL, newState(t)
	for i, url := range []string{first, second} {
		natstest.CreateStream(t, url, jetstream.StreamConfig{Name: "IN", Subjects: []string{"in"}})
		expect.NoError(t, publish(natstest.Connect(t, url), "in", numbered(url, 3+i)...))
	}
	for _, urls := range [][]string{{first, second}, {second, first}} {
		expect.NoError(t, state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
			for _, url := range urls {
				nats.Publish(nats.From(p, codec.Lines(), nats.Input{URL: url + "/in"}), codec.Lines(), url+"/out")
			}
		}))
	}
	wantSame(t, ours(t, first, "out"), numbered(first, 3))
	wantSame(t, ours(t, second, "out"), numbered(second, 4))
}

// Every server is stopped and started in turn, while messages flow from one stream to
// another with the state in NATS, and each of the three has one replica.
func TestRollingRestart(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t)
	natstest.CreateStream(t, cluster.URL, jetstream.StreamConfig{Name: "IN", Subjects: []string{"in"}})
	lines := numbered("a", 3000*len(cluster.Servers))
	store := openStore(t, cluster.URL+"/state", nats.StoreOptions{Replicas: 1})
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, flow.Options{Store: store}, func(p *flow.Pipeline) {
			nats.To(nats.Subscribe(p, codec.Lines(), cluster.URL+"/in"), codec.Lines(), nats.Output{URL: cluster.URL + "/out", Replicas: 1})
		})
	}()
	js := natstest.Connect(t, cluster.URL)
	awaitOutput := func(count int) {
		waitFor(t, "the output", func() bool {
			if len(ended) > 0 {
				t.Fatalf("the pipeline ended: %v", <-ended)
			}
			soon, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			s, err := js.Stream(soon, "OUT")
			return err == nil && int(s.CachedInfo().State.Msgs) >= count
		})
	}
	for i, server := range cluster.Servers {
		// The test's own client may be in the middle of the restart too, so it repeats with an id.
		for part := range slices.Chunk(lines[3000*i:3000*(i+1)], 1000) {
			waitFor(t, "the input to be stored", func() bool {
				_, err := js.Publish(ctx, "in", []byte(strings.Join(part, "\n")), jetstream.WithMsgID(part[0]))
				return err == nil
			})
		}
		awaitOutput(3000*i + 1)
		server.Restart()
	}
	awaitOutput(len(lines))
	stop()
	expect.NoError(t, <-ended)
	wantSame(t, ours(t, cluster.URL, "out"), lines)
}
