package operators

import (
	"context"
	"fmt"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/state/spill"
	"github.com/streamer/streamer/operators/internal/exact"
)

// Keyed is the result for one key.
type Keyed[K comparable, V any] struct {
	Key   K
	Value V
}

// Reduce combines all items into one with f, which must be associative and must
// not change its arguments. It emits as Aggregate does, and nothing for no items.
func Reduce[T any](in flow.Stream[T], f func(a, b T) T, options ...Option) flow.Stream[T] {
	if !exact.HasFloats[T]() {
		in = stateless(in, func(in, out *flow.Batch[T]) {
			if len(in.Items) == 0 {
				return
			}
			result := in.Items[0]
			for _, item := range in.Items[1:] {
				result = f(result, item)
			}
			out.Items = append(out.Items, result)
		})
	}
	all := fold[T, single, T]{kind: "reduce", key: func(T) single { return single{} }, first: identity[T], add: f}
	return Map(all.apply(in, options), func(result Keyed[single, T]) T { return result.Value })
}

// ReduceByKey is Reduce for the items of each key.
func ReduceByKey[T any, K comparable](in flow.Stream[T], key func(T) K, f func(a, b T) T, options ...Option) flow.Stream[Keyed[K, T]] {
	return fold[T, K, T]{kind: "reduce by key", key: key, first: identity[T], add: f, merge: f}.apply(in, options)
}

// Aggregate folds the items of each key into a state, which starts as the zero S.
//
// merge may be nil. Otherwise workers fold their batches at once, and merge joins
// the state of earlier items with that of later ones. States that hold floats are
// always folded item by item, because their sums depend on how they are grouped.
//
// An atomic pipeline emits each key once, at its end, in order of first
// appearance. Any other emits the keys that changed, at each checkpoint.
//
// A fold after a fold would count such running totals many times, so an endless
// pipeline refuses that chain. In a finite one, its folds emit all their keys at
// the end of the input, in each run that has changed something.
func Aggregate[T any, K comparable, S any](in flow.Stream[T], key func(T) K, add func(S, T) S, merge func(earlier, later S) S, options ...Option) flow.Stream[Keyed[K, S]] {
	first := func(item T) S {
		var zero S
		return add(zero, item)
	}
	return fold[T, K, S]{kind: "aggregate", key: key, first: first, add: add, merge: merge}.apply(in, options)
}

func identity[T any](item T) T { return item }

type fold[T any, K comparable, S any] struct {
	kind  string
	key   func(T) K
	first func(T) S
	add   func(S, T) S
	merge func(S, S) S
	// isFinal, unless nil, reports whether a key that has been emitted will get no more items.
	isFinal func(*chainLink, K, S) bool

	states *table[K, S]
}

func (f fold[T, K, S]) apply(in flow.Stream[T], options []Option) flow.Stream[Keyed[K, S]] {
	f.states, in = newTable[K, S](in, f.kind, "", options)
	f.states.chain.becomeFold()
	if exact.HasFloats[S]() {
		f.merge = nil
	}
	// Batches are added in their order, whichever worker has grouped them.
	return emitChanges(flow.Apply(in, f.newGrouper), f.states, f.isFinal)
}

// emitChanges adds the batches to the states, and emits the changed states at each barrier.
func emitChanges[T any, K comparable, S any](in flow.Stream[*grouper[T, K, S]], states *table[K, S], isFinal func(*chainLink, K, S) bool) flow.Stream[Keyed[K, S]] {
	// A state that will go on changing is emitted as a deep copy.
	mutable := exact.Mutable[S]()
	states.stage.OnOpen(func(context.Context) error {
		if _, err := exact.Describe[S](); err != nil && mutable && !in.Pipeline().Atomic() {
			return inStep(states.stage, fmt.Errorf("its results cannot be copied: %w", err))
		}
		return nil
	})
	f := &foldEmitter[K, S]{states: states, mutable: mutable, isFinal: isFinal}
	evicted := spill.NewSorter(states.stage)
	states.stage.OnOpen(func(context.Context) error {
		if !in.Pipeline().Atomic() && states.chain.neighbours == nil { // others emit all of their keys
			states.evicted = evicted
		}
		return nil
	})
	return withResults(in, states, func(in *flow.Batch[*grouper[T, K, S]], _ *flow.Batch[Keyed[K, S]]) error {
		for _, batch := range in.Items {
			batch.addToTable()
			states.chain.noteChange()
		}
		return nil
	}, f.emitDue)
}

type foldEmitter[K comparable, S any] struct {
	states  *table[K, S]
	mutable bool
	isFinal func(*chainLink, K, S) bool
}

func (f *foldEmitter[K, S]) emitDue(barrier *flow.Barrier, out *results[Keyed[K, S]]) error {
	t, due := f.states, f.states.chain.dueAt(barrier)
	forgets := func(key K, state S) bool {
		return due == changedKeys && t.evicted != nil && f.isFinal != nil && f.isFinal(t.chain, key, state)
	}
	emitStored := func(key K, state S) error {
		if forgets(key, state) {
			t.deleteKey(key)
		}
		return out.add(Keyed[K, S]{key, state})
	}
	ids := t.changed
	switch {
	case due == noKeys:
		return nil
	case t.partial && (due == allKeys || t.evicted == nil):
		t.evict()
		if t.evicted != nil {
			t.evicted.Reset()
		}
		return t.allStored(emitStored)
	case t.evicted != nil && !t.evicted.Empty():
		t.evict()
		return t.eachEvicted(emitStored)
	case due == allKeys:
		ids = t.allIDs()
	}
	for _, id := range ids {
		e := t.entries.at(id)
		result, err := Keyed[K, S]{e.key, e.value}, error(nil)
		if forgets(e.key, e.value) {
			t.remove(id)
		} else if f.mutable && !barrier.Last {
			result.Value, err = exact.Clone(&e.value)
		}
		if err == nil {
			err = out.add(result)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// allIDs returns the ids of a table that has never removed an entry, oldest first.
func (t *table[K, V]) allIDs() []uint32 {
	ids := make([]uint32, t.made)
	for i := range ids {
		ids[i] = uint32(i)
	}
	return ids
}
