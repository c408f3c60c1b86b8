package operators

import "github.com/streamer/streamer/flow"

// Require passes on the items for which check returns nil. An error makes the item a
// flow.Reject with that cause, as in TryMap. Like TryMap's callback, check runs on several
// goroutines at once.
func Require[T any](in flow.Stream[T], check func(T) error) flow.Stream[T] {
	return TryMap(in, func(item T) (T, error) { return item, check(item) })
}
