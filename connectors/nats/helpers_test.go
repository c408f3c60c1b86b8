package nats_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// window is the shortest duplicate window that a server allows.
const window = 100 * time.Millisecond

// outlastWindow returns once the server has forgotten the ids it has seen so far.
func outlastWindow(t *testing.T, url, subject string) {
	t.Helper()
	js := natstest.Connect(t, url)
	id := fmt.Sprint("probe-", unique.Add(1))
	for stored := 0; stored < 2; time.Sleep(window / 4) {
		ack, err := js.Publish(t.Context(), subject, []byte(foreign), jetstream.WithMsgID(id))
		expect.NoError(t, err)
		if !ack.Duplicate {
			stored++
		}
	}
}

var unique atomic.Int64

func newSubject() string { return fmt.Sprint("s", unique.Add(1)) }

// bothKinds runs a test twice, with the config of a stream that allows atomic batches and of one that does not.
func bothKinds(t *testing.T, test func(t *testing.T, config jetstream.StreamConfig)) {
	for name, atomic := range map[string]bool{"atomic": true, "plain": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out"}, AllowAtomicPublish: atomic, Duplicates: window})
		})
	}
}

func numbered(prefix string, count int) []string {
	lines := make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprint(prefix, "-", i, ";")
	}
	return lines
}

// publishing builds a pipeline that publishes rounds of lines, a checkpoint each.
func publishing(output nats.Output, rounds ...[]string) func(*flow.Pipeline) {
	return func(p *flow.Pipeline) { nats.To(flowtest.Rounds[string]{Items: rounds}.Read(p), codec.Lines(), output) }
}

func run(ctx context.Context, options flow.Options, build func(*flow.Pipeline)) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	p := flow.New(options)
	build(p)
	return p.Run(ctx)
}

func newState(t *testing.T) *flowtest.State { return &flowtest.State{Dir: t.TempDir()} }

// background starts f, and returns a function that waits for its result.
func background(f func() error) (wait func() error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return sync.OnceValue(func() error { return <-done })
}

func openStore(t *testing.T, url string, options nats.StoreOptions) *nats.Store {
	t.Helper()
	store, err := nats.OpenStore(t.Context(), url, options)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func openLocalStore(t *testing.T) checkpoint.Store {
	t.Helper()
	store, err := checkpoint.Open(t.TempDir())
	expect.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func put(key, value string) checkpoint.Delta {
	delta := checkpoint.Delta{}
	delta.Put("t", key, []byte(value))
	return delta
}

func newLog() (*zap.Logger, *observer.ObservedLogs) {
	core, logs := observer.New(zap.InfoLevel)
	return zap.New(core), logs
}

const foreign = "foreign"

// produce has another producer publish to a subject until stop is called.
func produce(t *testing.T, url, subject string) (stop func()) {
	conn := natstest.Connect(t, url).Conn()
	ctx, cancel := context.WithCancel(t.Context())
	wait := background(func() error {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			_ = conn.Publish(subject, []byte(foreign))
		}
		conn.Close()
		return nil
	})
	stop = func() { cancel(); _ = wait() }
	t.Cleanup(stop)
	return stop
}

// ours returns what is stored under a subject, without the foreign messages.
func ours(t *testing.T, url, subject string) []string {
	t.Helper()
	return slices.DeleteFunc(natstest.Bodies(t, url, subject), func(body string) bool { return body == foreign })
}

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func wantSame(t *testing.T, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			t.Fatalf("got %d, want %d; from number %d on got %.40q, want %.40q",
				len(got), len(want), i, got[i:min(i+3, len(got))], want[i:min(i+3, len(want))])
		}
	}
}
