package operators

import (
	"context"
	"slices"
	"strconv"

	"github.com/streamer/streamer/flow"
)

// single is the key of a table that has one entry.
type single = struct{}

// A counter counts items up to a limit, across runs.
type counter struct {
	*table[single, int]
	limit int
}

func newCounter[T any](in flow.Stream[T], kind string, limit int, options []Option) (counter, flow.Stream[T]) {
	count, in := newTable[single, int](in, kind, strconv.Itoa(limit), options)
	// Items that passed under one limit cannot be read again under another.
	count.kind += " " + strconv.Itoa(limit)
	return counter{count, limit}, in
}

func (c counter) full() bool {
	e := c.find(single{})
	return c.limit <= 0 || e != nil && e.value >= c.limit
}

// add counts up to n more items, and returns how many of them were within the limit.
func (c counter) add(n int) int {
	if n == 0 || c.full() {
		return 0
	}
	e := c.update(single{})
	n = min(n, c.limit-e.value)
	e.value += n
	return n
}

// sliceInto sets out to some of in's items, without copying them.
func sliceInto[T any](in *flow.Batch[T], from, to int, out *flow.Batch[T]) {
	out.Items, out.Origins = in.Items[from:to], nil
	if len(in.Origins) > 0 {
		out.Origins = in.Origins[from:to]
	}
}

// Take passes on the first n items, then stops the reading unless another branch
// needs more. A bad record after the last one taken does not count.
func Take[T any](in flow.Stream[T], n int, options ...Option) flow.Stream[T] {
	taken, in := newCounter(in.Branch(), "take", n, options)
	taken.stage.OnRecovered(func(context.Context) error {
		if taken.full() {
			in.Enough()
		}
		return nil
	})
	return withState(in, taken.table, func(batch, out *flow.Batch[T]) error {
		count := taken.add(len(batch.Items))
		sliceInto(batch, 0, count, out)
		if !taken.full() {
			return nil
		}
		in.Enough()
		out.Rejects = slices.DeleteFunc(out.Rejects, func(reject flow.Reject) bool {
			return count == 0 || len(batch.Origins) > 0 && batch.Origins[count-1].Before(reject.Origin)
		})
		return nil
	})
}

// Skip drops the first n items.
func Skip[T any](in flow.Stream[T], n int, options ...Option) flow.Stream[T] {
	skipped, in := newCounter(in, "skip", n, options)
	return withState(in, skipped.table, func(in, out *flow.Batch[T]) error {
		sliceInto(in, skipped.add(len(in.Items)), len(in.Items), out)
		return nil
	})
}
