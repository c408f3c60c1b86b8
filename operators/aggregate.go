package operators

import (
	"context"
	"fmt"
	"slices"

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

	states *table[K, S]
}

func (f fold[T, K, S]) apply(in flow.Stream[T], options []Option) flow.Stream[Keyed[K, S]] {
	f.states, in = newTable[K, S](in, f.kind, "", options)
	f.states.chain.becomeFold()
	if f.merge == nil || exact.HasFloats[S]() {
		return emitChanges(in, f.states, f.addItems)
	}
	// Partials are merged in the order of their batches, whichever worker made them.
	return emitChanges(flow.Apply(in, f.newPartials), f.states, f.mergePartials)
}

func (f fold[T, K, S]) addItems(items []T) {
	addEach(&f.states.index, items, hashed(f.key), func(i int, id uint32, e *entry[K, S], isNew bool) {
		f.states.touch(id, e, 1)
		if isNew {
			e.value = f.first(items[i])
		} else {
			e.value = f.add(e.value, items[i])
		}
	})
}

// A partial is the fold of one key's items in one batch.
type partial[S any] struct {
	state S
	items int
}

func (f fold[T, K, S]) newPartials() flow.Step[T, entry[K, partial[S]]] {
	var partials index[K, partial[S]]
	return func(_ context.Context, in *flow.Batch[T], out *flow.Batch[entry[K, partial[S]]]) error {
		for _, item := range in.Items {
			key := f.key(item)
			if _, e, isNew := partials.add(key, hashOf(key)); isNew {
				e.value = partial[S]{f.first(item), 1}
			} else {
				e.value = partial[S]{f.add(e.value.state, item), e.value.items + 1}
			}
		}
		out.Items = partials.drain(out.Items)
		return nil
	}
}

func (f fold[T, K, S]) mergePartials(partials []entry[K, partial[S]]) {
	key := func(p *entry[K, partial[S]]) (K, uint32) { return p.key, p.hash }
	addEach(&f.states.index, partials, key, func(i int, id uint32, e *entry[K, S], isNew bool) {
		p := &partials[i].value
		f.states.touch(id, e, p.items)
		if isNew {
			e.value = p.state
		} else {
			e.value = f.merge(e.value, p.state)
		}
	})
}

// resultsPerBatch lets all workers share the steps that follow a large table.
const resultsPerBatch = 4096

// emitChanges gives all items to add, and emits the changed states at each barrier.
func emitChanges[T any, K comparable, S any](in flow.Stream[T], states *table[K, S], add func([]T)) flow.Stream[Keyed[K, S]] {
	// A state that will go on changing is emitted as a deep copy.
	mutable := exact.Mutable[S]()
	states.stage.OnOpen(func(context.Context) error {
		if _, err := exact.Describe[S](); err != nil && mutable && !in.Pipeline().Atomic() {
			return inStep(states.stage, fmt.Errorf("its results cannot be copied: %w", err))
		}
		return nil
	})
	return flow.Pipe(in, func(_ context.Context, in *flow.Batch[T], emit func(flow.Batch[Keyed[K, S]]) error) error {
		add(in.Items)
		if len(in.Items) > 0 {
			states.chain.noteChange()
		}
		due := states.changed
		if err := states.endBatch(in.Barrier); err != nil || in.Barrier == nil {
			return err
		}
		switch states.chain.dueAt(in.Barrier) {
		case noKeys:
			due = nil
		case allKeys:
			due = states.allIDs()
		}
		for ids := range slices.Chunk(due, resultsPerBatch) {
			results, err := states.results(ids, mutable && !in.Barrier.Last)
			if err != nil {
				return inStep(states.stage, err)
			}
			states.stage.Stats.Records.Add(int64(len(results)))
			if err := emit(flow.Batch[Keyed[K, S]]{Items: results}); err != nil {
				return err
			}
		}
		return nil
	})
}

// allIDs returns the ids of a table that has never removed an entry, oldest first.
func (t *table[K, V]) allIDs() []uint32 {
	ids := make([]uint32, t.made)
	for i := range ids {
		ids[i] = uint32(i)
	}
	return ids
}

func (t *table[K, V]) results(ids []uint32, copied bool) (results []Keyed[K, V], err error) {
	results = make([]Keyed[K, V], len(ids))
	for i, id := range ids {
		e := t.entries.at(id)
		results[i] = (Keyed[K, V]{e.key, e.value})
		if copied {
			if results[i].Value, err = exact.Clone(&e.value); err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}
