package embedded_test

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/connectors/nats/embedded"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// A syncSpy is the real file system, and notes which names each directory had when it was synced.
type syncSpy struct {
	disk.OS
	mu      sync.Mutex
	durable map[string]bool
	failure error
}

func (s *syncSpy) SyncDir(dir string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return s.failure
	}
	names, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, name := range names {
		s.durable[name] = true
	}
	return s.OS.SyncDir(dir)
}

func (s *syncSpy) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
}

// wantDurable checks that a power cut would leave every file of a stream's messages in place.
func (s *syncSpy) wantDurable(t *testing.T, root, stream string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	blocks, _ := filepath.Glob(filepath.Join(root, "jetstream", "*", "streams", stream, "msgs", "*.blk"))
	if len(blocks) == 0 {
		t.Fatalf("stream %s has no files", stream)
	}
	for _, block := range blocks {
		for name := block; name != filepath.Dir(root); name = filepath.Dir(name) {
			if !s.durable[name] {
				t.Fatalf("%s was not synced, only %q", name, slices.Sorted(maps.Keys(s.durable)))
			}
		}
	}
}

func TestDirectoriesAreSyncedBeforeTheSpoolGoes(t *testing.T) {
	spy, root := &syncSpy{durable: map[string]bool{}}, filepath.Join(t.TempDir(), "nats")
	server, err := embedded.StartOn(spy, embedded.Options{Address: "127.0.0.1:0", Dir: root})
	expect.NoError(t, err)
	defer server.Close()
	state, rounds := &flowtest.State{Dir: t.TempDir()}, [][]string{{"a", "b"}}
	publish := func() error {
		return state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
			nats.Publish(flowtest.Rounds[string]{Items: rounds}.Read(p), codec.Lines(), server.URL()+"/out")
		})
	}
	// A failed sync leaves the commit pending, and the next run finishes it.
	spy.fail(errors.New("the disk failed"))
	expect.Error(t, publish(), "the disk failed")
	spy.fail(nil)
	expect.NoError(t, publish())
	spy.wantDurable(t, root, "OUT")
	expect.Equal(t, natstest.Bodies(t, server.URL(), "out"), rounds[0])

	// A purge starts a new file of messages.
	js := natstest.Connect(t, server.URL())
	stream, err := js.Stream(t.Context(), "OUT")
	expect.NoError(t, err)
	expect.NoError(t, stream.Purge(t.Context()))
	rounds = append(rounds, []string{"c"})
	expect.NoError(t, publish())
	spy.wantDurable(t, root, "OUT")

	store, err := nats.OpenStore(t.Context(), server.URL()+"/state", nats.StoreOptions{})
	expect.NoError(t, err)
	expect.NoError(t, errors.Join(store.Save(t.Context(), checkpoint.Delta{}), store.Close()))
	spy.wantDurable(t, root, "KV_state")

	natstest.CreateStream(t, server.URL(), jetstream.StreamConfig{Name: "MEMORY", Subjects: []string{"memory"}, Storage: jetstream.MemoryStorage})
	p := flow.New(flow.Options{})
	nats.Publish(flowtest.Rounds[string]{Items: rounds}.Read(p), codec.Lines(), server.URL()+"/memory")
	expect.NoError(t, p.Run(t.Context()))
}
