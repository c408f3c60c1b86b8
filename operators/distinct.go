package operators

import (
	"github.com/streamer/streamer/flow"
)

// Distinct passes on each item the first time that it occurs.
func Distinct[T comparable](in flow.Stream[T], options ...Option) flow.Stream[T] {
	return DistinctBy(in, func(item T) T { return item }, options...)
}

// DistinctBy passes on the first item with each key.
func DistinctBy[T any, K comparable](in flow.Stream[T], key func(T) K, options ...Option) flow.Stream[T] {
	seen, in := newTable[K, struct{}](in, "distinct", "", options)
	return withState(in, seen, func(in, out *flow.Batch[T]) error {
		addEach(&seen.index, in.Items, hashed(key), func(i int, id uint32, e *entry[K, struct{}], isNew bool) {
			if isNew {
				seen.touch(id, e, 1)
				out.Items = append(out.Items, in.Items[i])
				inheritOrigin(in, i, out)
			}
		})
		return nil
	})
}
