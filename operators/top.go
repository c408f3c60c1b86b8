package operators

import (
	"errors"
	"slices"
	"sort"

	"github.com/streamer/streamer/flow"
)

// Top keeps the first n items of each key, in the order that compare gives. Ties keep the order
// of the stream. It is a fold, and emits as Aggregate does.
func Top[T any, K comparable](in flow.Stream[T], n int, key func(T) K, compare func(a, b T) int, options ...Option) flow.Stream[Keyed[K, []T]] {
	if n < 1 {
		refuse(in.Pipeline().Stage("top"), errors.New("it must keep at least one item"))
	}
	add := KeepTop(n, compare)
	merge := func(earlier, later []T) []T {
		for _, item := range later {
			earlier = add(earlier, item)
		}
		return earlier
	}
	first := func(item T) []T { return []T{item} }
	return fold[T, K, []T]{kind: "top", key: key, first: first, add: add, merge: merge}.apply(in, options)
}

// KeepTop returns the function with which Top adds an item to the first n. Give it to Window or
// Session for the first items of each window.
func KeepTop[T any](n int, compare func(a, b T) int) func(top []T, item T) []T {
	return func(top []T, item T) []T {
		if len(top) >= n && (n < 1 || compare(item, top[n-1]) >= 0) {
			return top[:max(n, 0)]
		}
		top = top[:min(len(top), n-1)]
		return slices.Insert(top, sort.Search(len(top), func(i int) bool { return compare(item, top[i]) < 0 }), item)
	}
}
