package operators

import (
	"errors"
	"reflect"
	"slices"
	"sort"
	"time"

	"github.com/streamer/streamer/flow"
)

// Top keeps the first n items of each key, in the order that compare gives. Ties keep the order
// of the stream. It is a fold, and emits as Aggregate does.
//
// After a Window, it forgets a key once it has emitted it, if that key is the window's Start or End, or a
// struct with one of them as a field.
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
	isFinal := func(link *chainLink, k K, top []T) bool {
		result, ok := any(top[0]).(windowResult[T])
		if !ok || len(link.inputs) != 1 || link.inputs[0] == nil {
			return false
		}
		// A key that follows the window to the nanosecond is no coarser time that happens to equal its start.
		start, end := result.span()
		return end.Sub(start) == link.inputs[0].finalWindows && holdsTime(k, start, end) &&
			holdsTime(key(result.moved(time.Nanosecond)), start.Add(time.Nanosecond), end.Add(time.Nanosecond))
	}
	return fold[T, K, []T]{kind: "top", key: key, first: first, add: add, merge: merge, isFinal: isFinal}.apply(in, options)
}

// A windowResult is a Windowed of any types.
type windowResult[T any] interface {
	span() (start, end time.Time)
	moved(time.Duration) T
}

func (w Windowed[K, V]) span() (start, end time.Time) { return w.Start, w.End }

func (w Windowed[K, V]) moved(by time.Duration) Windowed[K, V] {
	w.Start, w.End = w.Start.Add(by), w.End.Add(by)
	return w
}

// holdsTime reports whether a key, or one of its exported fields, is one of some times.
func holdsTime[K any](key K, times ...time.Time) bool {
	is := func(v reflect.Value) bool {
		if !v.CanInterface() {
			return false
		}
		t, ok := reflect.TypeAssert[time.Time](v)
		return ok && slices.ContainsFunc(times, t.Equal)
	}
	v := reflect.ValueOf(&key).Elem()
	for i := 0; v.Kind() == reflect.Struct && i < v.NumField(); i++ {
		if is(v.Field(i)) {
			return true
		}
	}
	return is(v)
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
