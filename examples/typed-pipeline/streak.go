package main

import (
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

// Streak passes on an item when it is the nth in a row of its key for which holds
// is true. Its counts are part of each checkpoint, so a streak outlasts a restart.
func Streak[T any, K comparable](in flow.Stream[T], n int, key func(T) K, holds func(T) bool, options ...operators.Option) flow.Stream[T] {
	return operators.Process(in, key, func(length *int, item T, emit func(T)) error {
		if !holds(item) {
			*length = 0 // a key whose state is zero takes no room
			return nil
		}
		*length++
		if *length == n {
			emit(item)
		}
		return nil
	}, options...)
}
