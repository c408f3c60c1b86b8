package operators

import (
	"context"
	"errors"
	"iter"

	"github.com/streamer/streamer/flow"
)

// sink is a flow.Sink with nothing to commit. It hands items over as they come,
// so after a crash those since the last checkpoint are handed over again.
type sink[T any] func(context.Context, []T) error

func (s sink[T]) Write(ctx context.Context, items []T) error               { return s(ctx, items) }
func (sink[T]) Open(context.Context) error                                 { return nil }
func (sink[T]) Prepare(context.Context, *flow.Barrier) (flow.Flush, error) { return nil, nil }
func (sink[T]) Commit(context.Context, []byte) error                       { return nil }
func (sink[T]) Close() error                                               { return nil }

func to[T any](in flow.Stream[T], id string, write sink[T]) *flow.Stage {
	stage := in.Pipeline().Stage(id)
	flow.To(in, stage, sink[T](func(ctx context.Context, items []T) error {
		stage.Stats.Records.Add(int64(len(items)))
		return write(ctx, items)
	}))
	return stage
}

// ToFunc has f called for each item when the pipeline runs. Its error ends the
// run. After a crash, f sees the items since the last checkpoint again; for
// exactly once, write a flow.Sink.
func ToFunc[T any](in flow.Stream[T], f func(T) error) {
	to(in, "function", func(ctx context.Context, items []T) error {
		for _, item := range items {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := f(item); err != nil {
				return err
			}
		}
		return nil
	})
}

// ToSlice appends the items to a slice, which may be read once Run has returned.
func ToSlice[T any](in flow.Stream[T], slice *[]T) {
	to(in, "slice output", func(_ context.Context, items []T) error {
		*slice = append(*slice, items...)
		return nil
	})
}

// ToChan sends the items to a channel, and closes it when Run ends.
func ToChan[T any](in flow.Stream[T], channel chan<- T) {
	stage := to(in, "channel output", func(ctx context.Context, items []T) error {
		for _, item := range items {
			select {
			case channel <- item:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	stage.OnClose(func() error { close(channel); return nil })
}

// ForEach is ToFunc followed by the pipeline's Run.
func ForEach[T any](ctx context.Context, in flow.Stream[T], f func(T) error) error {
	ToFunc(in, f)
	return in.Pipeline().Run(ctx)
}

// Collect runs the pipeline and returns the items, or with an error those so far.
func Collect[T any](ctx context.Context, in flow.Stream[T]) (items []T, err error) {
	ToSlice(in, &items)
	err = in.Pipeline().Run(ctx)
	return items, err
}

// Count runs the pipeline and returns the number of items.
func Count[T any](ctx context.Context, in flow.Stream[T]) (int64, error) {
	stage := to(in, "count", func(context.Context, []T) error { return nil })
	err := in.Pipeline().Run(ctx)
	return stage.Stats.Records.Load(), err
}

var errLoopLeft = errors.New("the loop over the items was left")

// ToSeq returns an iterator, for one use, that runs the pipeline and yields the
// items, and last Run's error if there is one. Leaving the loop ends the run with
// no further checkpoint, so that a later run misses nothing.
func ToSeq[T any](ctx context.Context, in flow.Stream[T]) iter.Seq2[T, error] {
	batches, consumed, left := make(chan []T), make(chan struct{}), make(chan struct{})
	to(in, "iterator output", func(_ context.Context, items []T) error {
		batches <- items
		select {
		case <-consumed:
			return nil
		case <-left:
			return errLoopLeft
		}
	})
	return func(yield func(T, error) bool) {
		var err error
		go func() {
			defer close(batches)
			err = in.Pipeline().Run(ctx)
		}()
		defer func() {
			close(left)
			<-batches // closed when Run has returned
		}()
		for batch := range batches {
			for _, item := range batch {
				if !yield(item, nil) {
					return
				}
			}
			consumed <- struct{}{}
		}
		if err != nil {
			var zero T
			yield(zero, err)
		}
	}
}
