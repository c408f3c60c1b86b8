package flow_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"go.uber.org/goleak"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBoom = errors.New("boom")

type (
	batch    = flow.Batch[int]
	stream   = flow.Stream[int]
	emitter  = flow.Emitter[int]
	recorder = flowtest.Recorder[int]
)

// script is a source that does what a test tells it to.
type script struct {
	endless bool
	read    func(ctx context.Context, position []byte, out *emitter) error
}

func (s script) Endless() bool { return s.endless }

func (s script) Read(ctx context.Context, position []byte, out *emitter) error {
	return s.read(ctx, position, out)
}

func finite(p *flow.Pipeline, read func(context.Context, []byte, *emitter) error) stream {
	return flow.From(p.Stage("source"), script{read: read})
}

func endless(p *flow.Pipeline, read func(context.Context, []byte, *emitter) error) stream {
	return flow.From(p.Stage("source"), script{endless: true, read: read})
}

// counting emits the numbers from first up to end, five to a batch, each on its own line.
func counting(first, end int) func(context.Context, []byte, *emitter) error {
	return func(_ context.Context, position []byte, out *emitter) error {
		file, next := &flow.File{Path: "numbers"}, first
		if position != nil {
			next, _ = strconv.Atoi(string(position))
		}
		for next < end {
			var b batch
			for ; next < end && len(b.Items) < 5; next++ {
				b.Items = append(b.Items, next)
				b.Origins = append(b.Origins, flow.Origin{File: file, Line: int64(next + 1), Offset: int64(next)})
			}
			if err := out.Emit(b, []byte(strconv.Itoa(next))); err != nil {
				return err
			}
		}
		return nil
	}
}

func span(first, end int) (items []int) {
	for n := first; n < end; n++ {
		items = append(items, n)
	}
	return items
}

// passing is a step that passes a batch on once visit has seen it.
func passing(visit func(*batch) error) flow.Step[int, int] {
	return func(_ context.Context, in, out *batch) error {
		out.Items, out.Origins = in.Items, in.Origins
		return visit(in)
	}
}

func inParallel(in stream, step flow.Step[int, int]) stream {
	return flow.Apply(in, func() flow.Step[int, int] { return step })
}

func rejecting(in stream, bad func(int) bool) stream {
	return inParallel(in, func(_ context.Context, in, out *batch) error {
		for i, n := range in.Items {
			if bad(n) {
				out.Rejects = append(out.Rejects, flow.Reject{Origin: in.Origin(i), Cause: errBoom})
			} else {
				out.Items, out.Origins = append(out.Items, n), append(out.Origins, in.Origin(i))
			}
		}
		return nil
	})
}

// singly sends each item through a Pipe in a batch of its own.
func singly(in stream) stream {
	return flow.Pipe(in, func(_ context.Context, in *batch, emit func(batch) error) error {
		for i, n := range in.Items {
			if err := emit(batch{Items: []int{n}, Origins: []flow.Origin{in.Origin(i)}}); err != nil {
				return err
			}
		}
		return nil
	})
}

// probe is a sink that tells a test of each phase, by name.
type probe func(ctx context.Context, phase string) error

func (p probe) attach(in stream)                           { flow.To(in, in.Pipeline().Stage("probe"), p) }
func (p probe) Open(ctx context.Context) error             { return p(ctx, "open") }
func (p probe) Write(ctx context.Context, _ []int) error   { return p(ctx, "write") }
func (p probe) Commit(ctx context.Context, _ []byte) error { return p(ctx, "commit") }
func (p probe) Close() error                               { return p(context.Background(), "close") }

func (p probe) Prepare(ctx context.Context, _ *flow.Barrier) (flow.Flush, error) {
	return func(ctx context.Context) ([]byte, error) { return []byte("intent"), p(ctx, "flush") }, p(ctx, "prepare")
}

func record(in stream) *recorder {
	r := new(recorder)
	r.Record(in)
	return r
}

func only(items []int, keep func(int) bool) []int {
	return slices.DeleteFunc(slices.Clone(items), func(n int) bool { return !keep(n) })
}

func start(ctx context.Context, p *flow.Pipeline) (result func() error) {
	done := make(chan error, 1)
	go func() { done <- p.Run(ctx) }()
	return func() error { return <-done }
}

func openStore(t *testing.T) checkpoint.Store {
	store, err := checkpoint.Open(t.TempDir())
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, store.Close()) })
	return store
}
