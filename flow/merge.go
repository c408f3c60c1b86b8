package flow

import (
	"context"
	"slices"
	"sync"
)

// Merge joins streams. Each keeps its own order; batches interleave as they come.
func Merge[T any](first Stream[T], others ...Stream[T]) Stream[T] {
	if len(others) == 0 {
		return first
	}
	inputs := append([]Stream[T]{first}, others...)
	ofRejects := slices.ContainsFunc(inputs, func(s Stream[T]) bool { return s.ofRejects })
	var feeders []*Stage
	for _, input := range inputs {
		feeders = append(feeders, *input.feeders...)
	}
	merged := newStream[T](first.pipeline, ofRejects, &feeders, func() {
		for _, input := range inputs {
			input.Enough()
		}
	})
	mergeInto(merged, inputs)
	return merged
}

func mergeInto[T any](merged Stream[T], inputs []Stream[T]) {
	var (
		mu       sync.Mutex
		ticket   uint64
		barriers int
	)
	renumber := func(batch *Batch[T]) {
		mu.Lock()
		defer mu.Unlock()
		batch.ticket = ticket
		ticket++
		if batch.Barrier != nil {
			barriers++
			if barriers%len(inputs) != 0 {
				batch.Barrier = nil // only the last to arrive goes on
			}
		}
	}
	for _, input := range inputs {
		turns := new(turnstile)
		input.consume(func() handler[T] {
			next := merged.newHandler()
			var out Batch[T]
			return func(ctx context.Context, batch *Batch[T]) error {
				if err := turns.enter(ctx, batch.ticket); err != nil {
					return err
				}
				out = *batch
				renumber(&out)
				turns.leave()
				return next(ctx, &out)
			}
		})
	}
}
