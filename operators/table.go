package operators

import (
	"context"
	"slices"
	"unsafe"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators/internal/exact"
)

// A table is the keyed state of an operator. It saves the entries that changed at
// each barrier, and counts them all against the pipeline's MaxMemory.
type table[K comparable, V any] struct {
	stage   *flow.Stage
	kind    string // state saved by another kind of step is refused
	entries map[K]*entry[K, V]
	count   uint64         // of the entries ever made
	recent  *entry[K, V]   // spares the lookup in a run of equal keys
	touched []*entry[K, V] // by this batch
	changed []*entry[K, V] // since the last barrier, in the order of their first change

	detachKey   func(*K)
	detachValue func(*V)

	// Both may be nil. loaded is told of each entry restored; an entry that is
	// spent at the end of a batch is removed.
	loaded func(*entry[K, V])
	spent  func(*V) bool
}

type entry[K comparable, V any] struct {
	key    K
	value  V
	number uint64
	size   int64 // as last measured
	// updates counts the items that went into value. It is measured again at measureAt.
	updates, measureAt int64

	touched, changed, saved, removed bool
}

func newTable[K comparable, V any](p *flow.Pipeline, kind string, options []Option) *table[K, V] {
	t := &table[K, V]{
		stage: newStage(p, kind, options), kind: kind, entries: map[K]*entry[K, V]{},
		detachKey: exact.Detacher[K](), detachValue: exact.Detacher[V](),
	}
	if p.Durable() {
		t.stage.OnOpen(func(ctx context.Context) error { return blame(t.stage, t.load(ctx)) })
	}
	return t
}

// withState is flow.Serial for a step that keeps its state in t.
func withState[K comparable, V, A, B any](in flow.Stream[A], t *table[K, V], step func(in *flow.Batch[A], out *flow.Batch[B]) error) flow.Stream[B] {
	return flow.Serial(in, func(_ context.Context, in *flow.Batch[A], out *flow.Batch[B]) error {
		if err := step(in, out); err != nil {
			return blame(t.stage, err)
		}
		t.stage.Stats.Records.Add(int64(len(out.Items)))
		if err := t.stage.Hold(t.settle()); err != nil || in.Barrier == nil {
			return err
		}
		return blame(t.stage, t.save())
	})
}

// update returns the entry of key, which the caller is about to change on account
// of a number of items, and whether it is new.
func (t *table[K, V]) update(key K, items int) (e *entry[K, V], isNew bool) {
	if e = t.recent; e == nil || e.removed || e.key != key {
		e = t.entries[key]
	}
	if e == nil {
		t.count++
		e, isNew = &entry[K, V]{key: key, number: t.count}, true
		t.detachKey(&e.key)
		t.entries[e.key] = e
	}
	t.recent = e
	e.updates += int64(items)
	t.touch(e)
	return e, isNew
}

func (t *table[K, V]) touch(e *entry[K, V]) {
	if !e.touched {
		e.touched, t.touched = true, append(t.touched, e)
	}
	if !e.changed {
		e.changed, t.changed = true, append(t.changed, e)
	}
}

func (t *table[K, V]) remove(e *entry[K, V]) {
	delete(t.entries, e.key)
	e.removed = true
	t.touch(e)
}

// settle ends a batch, and returns by how many bytes the table has grown.
func (t *table[K, V]) settle() (grown int64) {
	for _, e := range t.touched {
		if t.spent != nil && t.spent(&e.value) {
			t.remove(e)
		}
		if e.touched = false; e.removed {
			grown -= e.size
			continue
		}
		t.detachValue(&e.value)
		grown += t.measure(e)
	}
	clear(t.touched)
	t.touched = t.touched[:0]
	t.pruneChanged()
	return grown
}

// pruneChanged drops entries that came and went between two barriers, of which
// an atomic pipeline could otherwise pile up any number.
func (t *table[K, V]) pruneChanged() {
	if !t.stage.Pipeline().Durable() && len(t.changed) > 2*len(t.entries) {
		t.changed = slices.DeleteFunc(t.changed, func(e *entry[K, V]) bool { return e.removed })
	}
}

// measure returns by how much an entry has grown. Walking a large value takes
// long, so it is done again only after a matching number of updates.
func (t *table[K, V]) measure(e *entry[K, V]) (grown int64) {
	if e.updates < e.measureAt || t.stage.Pipeline().Options().MaxMemory == 0 {
		return 0
	}
	mapSlot := 2 * (unsafe.Sizeof(e.key) + unsafe.Sizeof(e))
	size := int64(unsafe.Sizeof(*e)+mapSlot) + exact.Size(&e.key) + exact.Size(&e.value)
	grown, e.size = size-e.size, size
	e.measureAt = e.updates + min(size/64, e.updates/4)
	return grown
}
