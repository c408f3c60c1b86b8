package operators

import (
	"iter"
	"slices"

	"github.com/streamer/streamer/flow"
)

// Map replaces each item by f's result.
func Map[A, B any](in flow.Stream[A], f func(A) B) flow.Stream[B] {
	return stateless(in, func(in *flow.Batch[A], out *flow.Batch[B]) {
		items := slices.Grow(out.Items, len(in.Items))[:len(in.Items)]
		for i, item := range in.Items {
			items[i] = f(item)
		}
		out.Items, out.Origins = items, in.Origins
	})
}

// TryMap is Map for a function that can fail. Its error makes the item a
// flow.Reject, which ends the run unless the pipeline's Rejects are used.
func TryMap[A, B any](in flow.Stream[A], f func(A) (B, error)) flow.Stream[B] {
	return stateless(in, func(in *flow.Batch[A], out *flow.Batch[B]) {
		tryEach(in, out, func(i int) error {
			result, err := f(in.Items[i])
			out.Items = append(out.Items, result)
			return err
		})
	})
}

// Filter passes on the items for which keep is true.
func Filter[T any](in flow.Stream[T], keep func(T) bool) flow.Stream[T] {
	return stateless(in, func(in, out *flow.Batch[T]) {
		items := out.Items
		for i := range in.Items {
			if keep(in.Items[i]) {
				items = append(items, in.Items[i])
				if len(in.Origins) > 0 {
					out.Origins = append(out.Origins, in.Origins[i])
				}
			}
		}
		out.Items = items
	})
}

// FlatMap replaces each item by all of f's results.
func FlatMap[A, B any](in flow.Stream[A], f func(A) []B) flow.Stream[B] {
	return stateless(in, func(in *flow.Batch[A], out *flow.Batch[B]) {
		for i, item := range in.Items {
			out.Items = append(out.Items, f(item)...)
			inheritOrigin(in, i, out)
		}
	})
}

// FlatMapSeq is FlatMap for a function that returns an iterator, such as strings.FieldsSeq. It needs
// no slice for each item.
func FlatMapSeq[A, B any](in flow.Stream[A], f func(A) iter.Seq[B]) flow.Stream[B] {
	return stateless(in, func(in *flow.Batch[A], out *flow.Batch[B]) {
		add := func(result B) bool {
			out.Items = append(out.Items, result)
			return true
		}
		for i, item := range in.Items {
			f(item)(add)
			inheritOrigin(in, i, out)
		}
	})
}

// Located is an item with its origin, whose File is nil unless it came from one.
type Located[T any] struct {
	flow.Origin
	Item T
}

// WithOrigin pairs each item with the file, line and offset that it came from.
func WithOrigin[T any](in flow.Stream[T]) flow.Stream[Located[T]] {
	return stateless(in, func(in *flow.Batch[T], out *flow.Batch[Located[T]]) {
		for i, item := range in.Items {
			out.Items = append(out.Items, Located[T]{in.Origin(i), item})
		}
		out.Origins = in.Origins
	})
}

// Merge joins streams. Each keeps its own order; they interleave as they come.
func Merge[T any](first flow.Stream[T], others ...flow.Stream[T]) flow.Stream[T] {
	return flow.Merge(first, others...)
}

// Tee returns two streams that each get every item, at the pace of the slower.
// Using one stream several times does the same.
func Tee[T any](in flow.Stream[T]) (flow.Stream[T], flow.Stream[T]) { return in.Branch(), in.Branch() }
