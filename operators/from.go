package operators

import (
	"context"
	"iter"
	"slices"

	"github.com/streamer/streamer/flow"
)

// batchSize is the most items that a source here puts in one batch.
const batchSize = 4096

// source is a flow.Source made of a function.
type source[T any] struct {
	endless bool
	read    func(ctx context.Context, position []byte, out *flow.Emitter[T]) error
}

func (s source[T]) Endless() bool { return s.endless }

func (s source[T]) Read(ctx context.Context, position []byte, out *flow.Emitter[T]) error {
	return s.read(ctx, position, out)
}

// FromSlice starts a stream of items, which must not change while it runs. A run
// with state leaves out as many as earlier ones have read. Several slices are told
// apart by their first items, or by Named.
func FromSlice[T any](p *flow.Pipeline, items []T, options ...Option) flow.Stream[T] {
	c := newCursor[T](p, "slice", options)
	c.identity.Recognize = func(_ context.Context, saved flow.SavedState) (int, error) {
		c.see(items)
		if at := parsePosition(saved.Position); at.count <= len(items) && at.fingerprint == c.fingerprint(at.count) {
			return at.count, nil
		}
		return 0, nil
	}
	return c.start(func(_ context.Context, emit func([]T) error) error {
		for batch := range slices.Chunk(items, batchSize) {
			if err := emit(batch); err != nil {
				return err
			}
		}
		return nil
	})
}

// FromSeq starts a stream of what items yields. A run with state leaves out as
// many as earlier ones have read. Run cannot return while items is blocked.
//
// Several iterators of one item type need Named if they are ever added, removed or
// reordered. Run refuses such a change without it.
func FromSeq[T any](p *flow.Pipeline, items iter.Seq[T], options ...Option) flow.Stream[T] {
	return newCursor[T](p, "iterator", options).start(func(ctx context.Context, emit func([]T) error) error {
		return gather(ctx, func(context.Context) iter.Seq[T] { return items }, emit)
	})
}

// FromChan starts a stream of what a channel delivers until it is closed. A
// channel cannot be read twice, so if the run fails or its context ends first,
// items that were received may be lost.
func FromChan[T any](p *flow.Pipeline, items <-chan T) flow.Stream[T] {
	return fromChan(p, items, false)
}

// WatchChan is FromChan for a channel that stays open. It makes the pipeline
// endless, so that sinks commit, aggregates emit and windows close as it goes.
func WatchChan[T any](p *flow.Pipeline, items <-chan T) flow.Stream[T] {
	return fromChan(p, items, true)
}

func fromChan[T any](p *flow.Pipeline, items <-chan T, endless bool) flow.Stream[T] {
	receive := func(ctx context.Context) iter.Seq[T] {
		return func(yield func(T) bool) {
			for {
				select {
				case item, ok := <-items:
					if !ok || !yield(item) {
						return
					}
				case <-ctx.Done():
					return
				}
			}
		}
	}
	return flow.From(p.Stage("channel"), source[T]{endless, func(ctx context.Context, _ []byte, out *flow.Emitter[T]) error {
		if endless {
			if err := out.CaughtUp(); err != nil {
				return err
			}
		}
		return gather(ctx, receive, func(batch []T) error {
			if err := out.Emit(flow.Batch[T]{Items: batch}, nil); err != nil || !endless || len(batch) == batchSize && len(items) > 0 {
				return err
			}
			return out.CaughtUp()
		})
	}})
}
