package operators

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/state/spill"
	"github.com/streamer/streamer/operators/internal/exact"
)

// A table is the keyed state of an operator: a cache of entries in memory, over a spill.Table that has
// those that did not fit, and that saves the changed ones at each barrier.
type table[K comparable, V any] struct {
	index[K, V]
	stage   *flow.Stage
	chain   *chainLink
	kind    string   // state saved by another kind of step is refused
	recent  uint32   // the last id used plus 1, or 0; it saves the lookup when a key repeats
	touched []uint32 // by this batch, if they need a look at its end
	changed []uint32 // since the last barrier, in the order of their first change
	// generation grows whenever ids lose their meaning.
	generation uint64

	// These are reused from batch to batch.
	keys   []K
	hashes []uint32
	places []place

	// Only pipelines with a memory limit need these, so they are kept outside the entries, indexed by id.
	limited bool
	weights slab[weight]
	memory  spill.Account
	// size is that of the entries, and held how much of it cannot go to disk.
	size, held int64

	diskTable[K, V]

	detachValue func(*V)
	hasStrings  bool // in a V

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
		stage: newStage(p, flow.Identity{Kind: kind, Shape: shape}, options), kind: kind, limited: p.Memory().Limit() != 0,
		index: index[K, V]{detachKey: exact.Detacher[K]()}, detachValue: exact.Detacher[V](), hasStrings: exact.HasStrings[V](),
	}
	in = in.Through(t.stage)
	t.chain = newChainLink(t.stage)
	t.memory.Stage = t.stage
	t.openDisk()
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

// withResults is withState for an operator that emits at barriers, perhaps more than fits in memory.
// step may emit too. finish must call t.endBatch(nil) now and then if it uses many entries.
func withResults[K comparable, V, A, B any](in flow.Stream[A], t *table[K, V], step func(in *flow.Batch[A], out *flow.Batch[B]) error,
	finish func(*flow.Barrier, *results[B]) error,
) flow.Stream[B] {
	stepped := flow.Serial(in, func(_ context.Context, in *flow.Batch[A], out *flow.Batch[B]) error {
		if err := step(in, out); err != nil {
			return inStep(t.stage, err)
		}
		return t.endBatch(nil)
	})
	return flow.Pipe(stepped, func(_ context.Context, in *flow.Batch[B], emit func(flow.Batch[B]) error) error {
		out := &results[B]{Batch: flow.Batch[B]{Items: slices.Clone(in.Items), Origins: slices.Clone(in.Origins)}, stage: t.stage, emit: emit}
		if in.Barrier == nil {
			return out.flush()
		}
		if err := cmp.Or(finish(in.Barrier, out), out.flush()); err != nil {
			return cmp.Or(out.err, inStep(t.stage, err))
		}
		return t.endBatch(in.Barrier)
	})
}

// resultsPerBatch lets all workers share the steps that follow a large table.
const resultsPerBatch = 4096

// results are emitted in batches of bounded size.
type results[T any] struct {
	flow.Batch[T]
	stage *flow.Stage
	emit  func(flow.Batch[T]) error
	err   error
}

func (r *results[T]) add(result T) error {
	r.Items = append(r.Items, result)
	if len(r.Items) < resultsPerBatch {
		return nil
	}
	err := r.flush()
	r.Items = make([]T, 0, resultsPerBatch)
	return err
}

func (r *results[T]) flush() error {
	if len(r.Items)+len(r.Rejects) > 0 && r.err == nil {
		r.stage.Stats.Records.Add(int64(len(r.Items)))
		r.err = r.emit(r.Batch)
	}
	r.Batch = flow.Batch[T]{}
	return r.err
}

// endBatch accounts for the entries that have changed, and saves them at a barrier. It may move all
// entries to disk, which ends their ids.
func (t *table[K, V]) endBatch(barrier *flow.Barrier) error {
	t.measureTouched()
	if barrier != nil {
		t.save(barrier)
	}
	if t.evictable {
		t.memory.Set(int(t.size))
		if t.memory.Crowded() && t.len > 1 {
			t.evict()
		}
	}
	if t.err != nil {
		return inStep(t.stage, t.err)
	}
	var held int64
	if !t.evictable || t.len == 1 {
		held = t.size
		t.memory.Set(0)
	}
	grown := held - t.held
	t.held = held
	return t.stage.Hold(grown)
}

// find returns the entry of a key that is in memory or on disk, or nil.
func (t *table[K, V]) find(key K) *entry[K, V] {
	e := t.lookUp(key, hashOf(key))
	if e == nil && t.partial {
		t.prefetch([]K{key})
		e = t.lookUp(key, hashOf(key))
	}
	return e
}

// addAll returns the places of keys, which it adds or brings from disk. They are valid until the next
// call. The caller must touch each entry that is new.
func (t *table[K, V]) addAll(keys []K, hashes []uint32) []place {
	t.places = t.index.addAll(t.places[:0], keys, hashes)
	if t.partial {
		t.load(t.places)
	}
	return t.places
}

// addKeys is addAll for the key of each item.
func addKeys[T any, K comparable, V any](t *table[K, V], items []T, key func(T) K) []place {
	t.keys, t.hashes = t.keys[:0], t.hashes[:0]
	for _, item := range items {
		k := key(item)
		t.keys, t.hashes = append(t.keys, k), append(t.hashes, hashOf(k))
	}
	return t.addAll(t.keys, t.hashes)
}

// prefetch brings those of some keys into memory that are only on disk.
func (t *table[K, V]) prefetch(keys []K) {
	if !t.partial {
		return
	}
	places := make([]place, len(keys))
	for i, key := range keys {
		places[i].id, _, places[i].isNew = t.add(key, hashOf(key))
	}
	t.load(places)
	for _, at := range places {
		if at.isNew {
			t.unlink(at.id)
			t.release(at.id)
		}
	}
}

// updateAt is update for an entry that is in memory.
func (t *table[K, V]) updateAt(at place) *entry[K, V] {
	e := t.entries.at(at.id)
	t.touch(at.id, e, 1)
	return e
}

// update returns the entry of key, to which the caller is about to add one item.
func (t *table[K, V]) update(key K) (e *entry[K, V]) {
	id := t.recent - 1
	if t.recent != 0 {
		e = t.entries.at(id)
	}
	if e == nil || e.key != key {
		if t.partial {
			t.find(key)
		}
		id, e, _ = t.add(key, hashOf(key))
		t.recent = id + 1
	}
	t.touch(id, e, 1)
	return e
}

// touch marks an entry as changed by a number of items.
func (t *table[K, V]) touch(id uint32, e *entry[K, V], items int) {
	if t.limited {
		t.weights.grownAt(id).updates += int64(items)
	}
	if !e.touched && (t.limited || t.hasStrings || t.isEmpty != nil) {
		e.touched, t.touched = true, append(t.touched, id)
	}
	if !e.changed {
		e.changed, t.changed = true, append(t.changed, id)
	}
}

func (t *table[K, V]) remove(id uint32) {
	e := t.entries.at(id)
	t.unlink(id)
	t.deleteStored(id)
	e.removed, t.recent = true, 0
	t.generation++
	t.touch(id, e, 0)
}

// measureTouched removes the empty entries of a batch and measures the others.
func (t *table[K, V]) measureTouched() {
	for _, id := range t.touched {
		e := t.entries.at(id)
		if t.isEmpty != nil && t.isEmpty(&e.value) {
			t.remove(id)
		}
		e.touched = false
		if !e.removed {
			t.detachValue(&e.value)
		}
		t.measure(id)
	}
	t.touched = t.touched[:0]
	t.pruneChanged()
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

// measure adds to the table's size what an entry has grown by. Walking a large value takes
// long, so the larger it is, the more updates pass before it is measured again.
func (t *table[K, V]) measure(id uint32) {
	if !t.limited {
		return
	}
	e, w := t.entries.at(id), t.weights.grownAt(id)
	if e.removed {
		t.size, *w = t.size-w.size, weight{}
	} else if w.updates >= w.measureAt {
		const overhead = 48 // its part of the slots, copies and id lists
		size := int64(unchecked.SizeOf[entry[K, V]]()+unchecked.SizeOf[weight]()+overhead) + exact.Size(&e.key) + exact.Size(&e.value)
		t.size, w.size = t.size+size-w.size, size
		w.measureAt = w.updates + min(size/64, w.updates/4)
	}
}
