package operators

import (
	"context"
	"fmt"

	"github.com/streamer/streamer/flow"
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
}

// A partial is the fold of one key's items in one batch.
type partial[K comparable, S any] struct {
	Keyed[K, S]
	items int
}

func (f fold[T, K, S]) apply(in flow.Stream[T], options []Option) flow.Stream[Keyed[K, S]] {
	states := newTable[K, S](in.Pipeline(), f.kind, options)
	if f.merge == nil || exact.HasFloats[S]() {
		return emitChanges(in, states, func(item T) {
			if e, isNew := states.update(f.key(item), 1); isNew {
				e.value = f.first(item)
			} else {
				e.value = f.add(e.value, item)
			}
		})
	}
	// Partials are merged in the order of their batches, whichever worker made them.
	return emitChanges(flow.Apply(in, f.newPartials), states, func(p partial[K, S]) {
		if e, isNew := states.update(p.Key, p.items); isNew {
			e.value = p.Value
		} else {
			e.value = f.merge(e.value, p.Value)
		}
	})
}

func (f fold[T, K, S]) newPartials() flow.Step[T, partial[K, S]] {
	places := map[K]int{}
	return func(_ context.Context, in *flow.Batch[T], out *flow.Batch[partial[K, S]]) error {
		clear(places)
		for _, item := range in.Items {
			key := f.key(item)
			if i, ok := places[key]; ok {
				p := &out.Items[i]
				p.Value = f.add(p.Value, item)
				p.items++
			} else {
				places[key] = len(out.Items)
				out.Items = append(out.Items, partial[K, S]{Keyed[K, S]{key, f.first(item)}, 1})
			}
		}
		return nil
	}
}

// emitChanges gives each item to absorb, and emits the changed states at each barrier.
func emitChanges[T any, K comparable, S any](in flow.Stream[T], states *table[K, S], absorb func(T)) flow.Stream[Keyed[K, S]] {
	// A state that will go on changing is emitted as a deep copy.
	mutable := exact.Mutable[S]()
	states.stage.OnOpen(func(context.Context) error {
		if _, err := exact.Describe[S](); err != nil && mutable && !in.Pipeline().Atomic() {
			return blame(states.stage, fmt.Errorf("its results cannot be copied: %w", err))
		}
		return nil
	})
	return withState(in, states, func(in *flow.Batch[T], out *flow.Batch[Keyed[K, S]]) (err error) {
		for _, item := range in.Items {
			absorb(item)
		}
		if in.Barrier == nil {
			return nil
		}
		for _, e := range states.changed {
			value := e.value
			if mutable && !in.Barrier.Last {
				if value, err = exact.Clone(&e.value); err != nil {
					return err
				}
			}
			out.Items = append(out.Items, Keyed[K, S]{e.key, value})
		}
		return nil
	})
}
