package s3_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/testutil/s3test"
	"github.com/streamer/streamer/operators"
)

// A world is a server, a bucket on it and a client for it.
type world struct {
	*testing.T
	*s3test.Server
	fake   *s3test.FakeServer
	bucket string
	client *s3.Client
}

// TestMain gives every client the tests' credentials, and an endpoint at which nothing can listen.
func TestMain(m *testing.M) {
	for _, variable := range (&s3test.Server{Endpoint: "http://127.0.0.1:0"}).Env() {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	*s3.DenialGrace = 0 // most tests want a denial to last
	m.Run()
}

func newWorld(t *testing.T, server *s3test.Server) *world {
	w := &world{T: t, Server: server, bucket: server.Bucket()}
	w.client = w.newClient(s3.Config{})
	return w
}

func (w *world) newClient(config s3.Config) *s3.Client {
	config.Endpoint = w.Endpoint
	return s3.NewClient(config)
}

func fakeWorld(t *testing.T) *world {
	fake := s3test.Fake(t)
	w := newWorld(t, fake.Server)
	w.fake = fake
	return w
}

// set changes a variable until the test ends. The test cannot be parallel.
func set[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

// on returns the world for a subtest.
func (w world) on(t *testing.T) *world {
	w.T = t
	return &w
}

func (w *world) url(key string) string { return w.bucket + "/" + key }

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) fails(err error, words string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), words) || strings.Contains(err.Error(), "\n") {
		w.Fatalf("got error %v, want one line with %q", err, words)
	}
}

func (w *world) equal(what string, got, want []string) {
	w.Helper()
	if !slices.Equal(got, want) {
		w.Fatalf("%s: got %d, want %d:\n%.40q\n%.40q", what, len(got), len(want), got[:min(len(got), 12)], want[:min(len(want), 12)])
	}
}

func (w *world) await(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("still waiting for %s", what)
		}
	}
}

// holds checks an output's lines, and that no upload is left.
func (w *world) holds(prefix string, want []string) {
	w.Helper()
	w.equal("lines", w.Lines(w.url(prefix)), want)
	w.equal("uploads", w.Uploads(w.bucket), nil)
}

func (w *world) read(input s3.Input) ([]string, error) {
	return operators.Collect(w.Context(), s3.From(flow.New(flow.Options{}), codec.Lines(), w.client, input))
}

func (w *world) reads(paths string, want ...string) {
	w.Helper()
	got, err := w.read(s3.Input{Paths: []string{paths}})
	w.check(err)
	w.equal(paths, got, want)
}

// write replays lines into an output, without state.
func (w *world) write(output s3.Output, lines ...string) error {
	p := flow.New(flow.Options{})
	s3.To(operators.FromSlice(p, lines), codec.Lines(), w.client, output)
	return p.Run(w.Context())
}

func (w *world) newState() *flowtest.State { return &flowtest.State{Dir: w.TempDir()} }

// resume writes the rounds that a state has not seen.
func (w *world) resume(state *flowtest.State, output s3.Output, rounds ...[]string) error {
	return state.Run(w.Context(), flow.Options{}, func(p *flow.Pipeline) {
		s3.To(flowtest.Rounds[string]{Items: rounds}.Read(p), codec.Lines(), w.client, output)
	})
}

// start runs a pipeline with a new state until the function that it returns is called.
func (w *world) start(options flow.Options, build func(*flow.Pipeline)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done, state := make(chan error, 1), w.newState()
	go func() { done <- state.Run(ctx, options, build) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if !w.Failed() {
			w.check(<-done)
		}
	})
	w.Cleanup(stop)
	return stop
}

// watch starts a source. The function that it returns waits until exactly the given lines have been read.
func (w *world) watch(input s3.Input) (expect func(want ...string)) {
	seen := new(flowtest.Recorder[string])
	input.Watch = true
	w.start(flow.Options{}, func(p *flow.Pipeline) { seen.Record(s3.From(p, codec.Lines(), w.client, input)) })
	return func(want ...string) {
		w.Helper()
		w.await(fmt.Sprint(len(want), " lines"), func() bool { return len(seen.Items()) >= len(want) })
		w.equal("watched", seen.Items(), want)
	}
}

// numbered returns distinct lines of 1 KiB.
func numbered(count int) []string {
	lines := make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintf("%-1023d", i)
	}
	return lines
}

// large is enough lines for an upload of two chunks.
var large = sync.OnceValue(func() []string { return numbered(9 << 10) })

// smallChunks lowers the size of chunks, for a test that makes many uploads to the fake.
// It returns lines that make two chunks, even without the first 300.
func smallChunks(t *testing.T) []string {
	set(t, &filesink.FirstChunkSize, 512<<10)
	return numbered(900)
}

func text(lines []string) string { return strings.Join(lines, "\n") + "\n" }

// when makes the chosen requests for an operation fail.
func when(operation string, chosen func(s3test.Request) bool, fault s3test.Fault) func(s3test.Request) s3test.Fault {
	return func(r s3test.Request) s3test.Fault {
		if r.Operation == operation && chosen(r) {
			return fault
		}
		return s3test.Fault{}
	}
}

func first(r s3test.Request) bool  { return r.Number == 1 }
func always(s3test.Request) bool   { return true }
func isPart(r s3test.Request) bool { return strings.Contains(r.Key, "part-") }

var denied = s3test.Fault{Status: 403, Code: "AccessDenied"}
