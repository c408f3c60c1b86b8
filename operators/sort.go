package operators

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
)

// sortedPerBatch is how many items Sort emits at once.
const sortedPerBatch = 4096

var errEndlessSort = errors.New("a sort needs input that ends: use Top, or sort within a Window")

// Sort emits the items in the order of compare, which is like cmp.Compare, when the input ends.
// Ties keep their order. All items are held in memory, and compare runs on several goroutines
// at once. With a Store, each run that ends sorts what is new.
func Sort[T any](in flow.Stream[T], compare func(a, b T) int, options ...Option) flow.Stream[T] {
	// Workers sort each batch. The table holds those runs by their number.
	runs, in := newTable[int, []T](in, "sort", "", options)
	runs.stage.OnOpen(func(context.Context) error {
		if in.Pipeline().Endless() {
			return inStep(runs.stage, errEndlessSort)
		}
		return nil
	})
	sorted := stateless(in, func(in *flow.Batch[T], out *flow.Batch[[]T]) {
		if len(in.Items) > 0 {
			run := slices.Clone(in.Items)
			slices.SortStableFunc(run, compare)
			out.Items = append(out.Items, run)
		}
	})
	return flow.Pipe(sorted, func(_ context.Context, in *flow.Batch[[]T], emit func(flow.Batch[T]) error) error {
		for _, run := range in.Items {
			_, e, _ := runs.update(runs.len)
			e.value = run
		}
		if in.Barrier == nil || !in.Barrier.Drained {
			return runs.endBatch(in.Barrier)
		}
		var all [][]T
		for number := range runs.len {
			id, e, _ := runs.update(number)
			all = append(all, e.value)
			runs.remove(id)
		}
		if err := runs.endBatch(in.Barrier); err != nil {
			return err
		}
		items, err := mergeRuns(all, compare, runs.stage.Pipeline().Options().Workers)
		if err != nil {
			return err
		}
		runs.stage.Stats.Records.Add(int64(len(items)))
		for some := range slices.Chunk(items, sortedPerBatch) {
			if err := emit(flow.Batch[T]{Items: some}); err != nil {
				return err
			}
		}
		return nil
	})
}

// mergeRuns merges neighbouring runs, several pairs at once, until one is left.
func mergeRuns[T any](runs [][]T, compare func(a, b T) int, workers int) ([]T, error) {
	for len(runs) > 1 {
		merged := make([][]T, (len(runs)+1)/2)
		merged[len(merged)-1] = runs[len(runs)-1] // which may have no neighbour
		var group errgroup.Group
		group.SetLimit(workers)
		for i := range len(runs) / 2 {
			group.Go(func() error {
				return flow.Guard(func() error {
					merged[i] = mergeTwo(runs[2*i], runs[2*i+1], compare)
					runs[2*i], runs[2*i+1] = nil, nil
					return nil
				})
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		runs = merged
	}
	if len(runs) == 0 {
		return nil, nil
	}
	return runs[0], nil
}

func mergeTwo[T any](a, b []T, compare func(a, b T) int) []T {
	merged := make([]T, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		if compare(b[0], a[0]) < 0 {
			merged, b = append(merged, b[0]), b[1:]
		} else {
			merged, a = append(merged, a[0]), a[1:]
		}
	}
	return append(append(merged, a...), b...)
}
