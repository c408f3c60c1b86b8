package operators

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/operators/internal/exact"
)

// A table is the keyed state of an operator. It saves the entries that changed at
// each barrier, and counts them all against the pipeline's MaxMemory.
type table[K comparable, V any] struct {
	index[K, V]
	stage   *flow.Stage
	chain   *chainLink
	kind    string   // state saved by another kind of step is refused
	recent  uint32   // the last id used plus 1, or 0; it saves the lookup when a key repeats
	touched []uint32 // by this batch
	changed []uint32 // since the last barrier, in the order of their first change

	// Only pipelines with a memory limit or a store need these, so they are kept
	// outside the entries, indexed by id.
	limited    bool
	weights    slab[weight]
	numbers    slab[uint64] // the number that an entry is saved under, or 0
	lastNumber uint64

	detachValue func(*V)

	// isEmpty may be nil. An entry for which it is true at the end of a batch is removed.
	isEmpty func(*V) bool
}

// A weight is the estimated memory of one entry.
type weight struct {
	size int64 // as last measured
	// updates counts the items that went into the value. It is measured again at measureAt.
	updates, measureAt int64
}

// newTable returns the state of an operator, and in as that operator must read it.
// setting, such as a count, tells the operator from others of its kind and types.
func newTable[K comparable, V, T any](in flow.Stream[T], kind, setting string, options []Option) (*table[K, V], flow.Stream[T]) {
	p := in.Pipeline()
	shape := fmt.Sprintf("%v by %v %s", reflect.TypeFor[V](), reflect.TypeFor[K](), setting)
	t := &table[K, V]{
		stage: newStage(p, flow.Identity{Kind: kind, Shape: shape}, options), kind: kind, limited: p.Options().MaxMemory != 0,
		index: index[K, V]{detachKey: exact.Detacher[K]()}, detachValue: exact.Detacher[V](),
	}
	in = in.Through(t.stage)
	t.chain = newChainLink(t.stage)
	if p.Durable() {
		t.stage.OnOpen(func(ctx context.Context) error { return inStep(t.stage, t.load(ctx)) })
	}
	return t, in
}

// durable reports whether the table is saved with each checkpoint.
func (t *table[K, V]) durable() bool { return t.stage.Pipeline().Durable() && !t.chain.recomputed }

// withState is flow.Serial for a step that keeps its state in t.
func withState[K comparable, V, A, B any](in flow.Stream[A], t *table[K, V], step func(in *flow.Batch[A], out *flow.Batch[B]) error) flow.Stream[B] {
	return flow.Serial(in, func(_ context.Context, in *flow.Batch[A], out *flow.Batch[B]) error {
		if err := step(in, out); err != nil {
			return inStep(t.stage, err)
		}
		t.stage.Stats.Records.Add(int64(len(out.Items)))
		return t.endBatch(in.Barrier)
	})
}

func (t *table[K, V]) endBatch(barrier *flow.Barrier) error {
	if err := t.stage.Hold(t.measureTouched()); err != nil || barrier == nil {
		return err
	}
	return inStep(t.stage, t.save())
}

// update returns the entry of key, to which the caller is about to add one item.
func (t *table[K, V]) update(key K) (id uint32, e *entry[K, V], isNew bool) {
	id = t.recent - 1
	if t.recent != 0 {
		e = t.entries.at(id)
	}
	if e == nil || e.key != key {
		id, e, isNew = t.add(key, hashOf(key))
		t.recent = id + 1
	}
	t.touch(id, e, 1)
	return id, e, isNew
}

// touch marks an entry as changed by a number of items.
func (t *table[K, V]) touch(id uint32, e *entry[K, V], items int) {
	if t.limited {
		t.weights.grownAt(id).updates += int64(items)
	}
	if !e.touched {
		e.touched, t.touched = true, append(t.touched, id)
	}
	if !e.changed {
		e.changed, t.changed = true, append(t.changed, id)
	}
}

func (t *table[K, V]) remove(id uint32) {
	e := t.entries.at(id)
	t.unlink(id)
	e.removed, t.recent = true, 0
	t.touch(id, e, 0)
}

// measureTouched removes the empty entries of a batch and measures the others. It
// returns by how many bytes the table has grown.
func (t *table[K, V]) measureTouched() (grown int64) {
	for _, id := range t.touched {
		e := t.entries.at(id)
		if t.isEmpty != nil && t.isEmpty(&e.value) {
			t.remove(id)
		}
		e.touched = false
		if !e.removed {
			t.detachValue(&e.value)
		}
		grown += t.measure(id)
	}
	t.touched = t.touched[:0]
	t.pruneChanged()
	return grown
}

// pruneChanged frees the entries that were added and removed since the last barrier.
// An atomic pipeline has only one barrier, so they could otherwise grow without limit.
func (t *table[K, V]) pruneChanged() {
	if !t.durable() && len(t.changed) > 2*t.len {
		t.changed = slices.DeleteFunc(t.changed, t.releaseRemoved)
	}
}

func (t *table[K, V]) releaseRemoved(id uint32) (removed bool) {
	removed = t.entries.at(id).removed
	if removed {
		t.release(id)
	}
	return removed
}

// measure returns by how much an entry has grown. Walking a large value takes
// long, so the larger it is, the more updates pass before it is measured again.
func (t *table[K, V]) measure(id uint32) (grown int64) {
	if !t.limited {
		return 0
	}
	e, w := t.entries.at(id), t.weights.grownAt(id)
	if e.removed {
		grown, *w = -w.size, weight{}
	} else if w.updates >= w.measureAt {
		const overhead = 32 // its part of the slots, numbers and id lists
		size := int64(unchecked.SizeOf[entry[K, V]]()+unchecked.SizeOf[weight]()+overhead) + exact.Size(&e.key) + exact.Size(&e.value)
		grown, w.size = size-w.size, size
		w.measureAt = w.updates + min(size/64, w.updates/4)
	}
	return grown
}
