package operators

import (
	"reflect"

	"github.com/streamer/streamer/flow"
)

// Process calls f for each item with the state of its key, which starts as the
// zero S. f may change the state and emit any number of results. A key whose
// state is left at zero takes no room.
//
// An error rejects the item and takes back what that call emitted, but not what
// it did to the state.
func Process[A any, K comparable, S, B any](in flow.Stream[A], key func(A) K, f func(state *S, item A, emit func(B)) error, options ...Option) flow.Stream[B] {
	states, in := newTable[K, S](in, "process", "", options)
	states.isEmpty = func(state *S) bool { return reflect.ValueOf(state).Elem().IsZero() }
	return withState(in, states, func(in *flow.Batch[A], out *flow.Batch[B]) error {
		emit := func(result B) { out.Items = append(out.Items, result) }
		places := addKeys(states, in.Items, key)
		tryEach(in, out, func(i int) error { return f(&states.updateAt(places[i]).value, in.Items[i], emit) })
		return nil
	})
}
