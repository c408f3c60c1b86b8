package operators

import (
	"context"
	"iter"
	"strconv"

	"github.com/streamer/streamer/flow"
)

// batchSize is the most items that a source here puts in one batch.
const batchSize = 4096

// source is a flow.Source whose position is the number of items emitted.
type source[T any] struct {
	endless bool
	read    func(ctx context.Context, done int, out *flow.Emitter[T]) error
}

func (s source[T]) Endless() bool { return s.endless }

func (s source[T]) Read(ctx context.Context, position []byte, out *flow.Emitter[T]) error {
	done, _ := strconv.Atoi(string(position)) // 0 in the first run
	return s.read(ctx, done, out)
}

func position(done int) []byte { return strconv.AppendInt(nil, int64(done), 10) }

// FromSlice starts a stream of items, which must not change while it runs. A run
// with state leaves out as many as earlier ones have read.
func FromSlice[T any](p *flow.Pipeline, items []T, options ...Option) flow.Stream[T] {
	return flow.From(newStage(p, "slice", options), source[T]{read: func(_ context.Context, done int, out *flow.Emitter[T]) error {
		for ; done < len(items); done += batchSize {
			end := min(done+batchSize, len(items))
			if err := out.Emit(flow.Batch[T]{Items: items[done:end:end]}, position(end)); err != nil {
				return err
			}
		}
		return nil
	}})
}

// FromSeq starts a stream of what items yields. A run with state leaves out as
// many as earlier ones have read. Run cannot return while items is blocked.
func FromSeq[T any](p *flow.Pipeline, items iter.Seq[T], options ...Option) flow.Stream[T] {
	return flow.From(newStage(p, "iterator", options), source[T]{read: func(ctx context.Context, done int, out *flow.Emitter[T]) error {
		seen := 0
		return gather(ctx, func(context.Context) iter.Seq[T] { return items }, func(batch []T) error {
			old := min(max(done-seen, 0), len(batch))
			if seen += len(batch); old == len(batch) {
				return nil
			}
			return out.Emit(flow.Batch[T]{Items: batch[old:]}, position(seen))
		})
	}})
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
	return flow.From(p.Stage("channel"), source[T]{endless, func(ctx context.Context, _ int, out *flow.Emitter[T]) error {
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
