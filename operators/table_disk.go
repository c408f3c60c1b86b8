package operators

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/state/spill"
	"github.com/streamer/streamer/operators/internal/exact"
)

// progressKey is where a table saves its serials and its round.
const progressKey = "progress"

// A diskTable is the part of a table that is on disk. There a value follows its key's serial
// number, and the round in which it last changed.
type diskTable[K comparable, V any] struct {
	disk   *spill.Table
	values storedType[V]
	// evictable says that the entries may leave memory, and partial that some have.
	evictable, partial bool
	copies             slab[diskCopy] // by id
	// deleted has the keys that were removed since the disk's last flush.
	deleted map[string]bool
	// serials counts the keys that there have been, and round the barriers at which any had changed.
	serials, round uint64
	// wrote says that something has been written in this round.
	wrote    bool
	migrated []string
	sorter   *spill.Sorter
	// evicted, unless nil, lists the changed keys that have been evicted, in the order of their first change.
	evicted  *spill.Sorter
	listings uint64

	// These may be nil. sectionOf groups keys that are scanned together, onLoad is told of an entry
	// that comes from disk, and onEvict that all have left memory.
	sectionOf func(K) int64
	onLoad    func(id uint32, key K)
	onEvict   func()

	appendKey  func([]byte, *K) ([]byte, error)
	key, value []byte
	loading    []*place
	encoded    [][]byte
	// err is the first failure, which endBatch reports.
	err error
}

// A diskCopy says what the disk has of an entry.
type diskCopy struct {
	// serial is the place of the key among all keys by their first appearance, from 1.
	serial uint64
	// current says that the copy has the entry's value, unless that has changed since the last barrier.
	// listed says that the key is in the list of those evicted.
	exists, current, listed bool
}

// canGoToDisk reports whether values can be stored, and found again by their stored keys.
func canGoToDisk[K, V any]() bool {
	return exact.Storable[K]() && exact.Storable[V]() && !exact.Mutable[K]()
}

func (t *table[K, V]) openDisk() {
	t.appendKey, t.evictable = exact.NewKeyAppender[K](), t.limited && canGoToDisk[K, V]()
	p := t.stage.Pipeline()
	t.disk, t.sorter, t.round = spill.NewTable(t.stage, "entries"), spill.NewSorter(t.stage), 1
	t.stage.OnOpen(func(ctx context.Context) error {
		if t.durable() {
			return inStep(t.stage, t.checkShape(ctx))
		}
		t.values = storedType[V]{prefix: []byte{0}, readers: []func([]byte, *V) ([]byte, error){exact.Read[V]}}
		if p.Durable() {
			return inStep(t.stage, t.chain.discardState(ctx))
		}
		return nil
	})
	t.stage.OnRecovered(func(ctx context.Context) error {
		if !t.durable() {
			return nil
		}
		saved, err := t.stage.Get(ctx, progressKey)
		if r := (varint.Reader{Rest: saved}); saved != nil {
			t.serials, t.round = r.Uint(), r.Uint()
		} else if err == nil {
			err = t.migrate(ctx)
		}
		t.partial = !t.disk.Empty()
		return inStep(t.stage, err)
	})
}

func (t *table[K, V]) fail(err error) { t.err = cmp.Or(t.err, err) }

func (t *table[K, V]) section(key K) int64 {
	if t.sectionOf == nil {
		return 0
	}
	return t.sectionOf(key)
}

// encodeKey returns a key as the disk has it, valid until the next call.
func (t *table[K, V]) encodeKey(key K) []byte {
	var err error
	t.key, err = exact.AppendKey(t.key[:0], &key)
	t.fail(err)
	return t.key
}

// load gives the entries that are new in memory their values from disk. Those that have one are then no longer new.
func (t *table[K, V]) load(places []place) {
	added := t.loading[:0]
	for i := range places {
		if places[i].isNew {
			added = append(added, &places[i])
		}
	}
	t.loading = added
	section := func(at *place) int64 { return t.section(t.entries.at(at.id).key) }
	if t.sectionOf != nil {
		slices.SortFunc(added, func(x, y *place) int { return cmp.Compare(section(x), section(y)) })
	}
	for len(added) > 0 {
		first := section(added[0])
		n := sort.Search(len(added), func(i int) bool { return section(added[i]) > first })
		t.loadSection(first, added[:n])
		added = added[n:]
	}
}

func (t *table[K, V]) loadSection(section int64, added []*place) {
	t.key, t.encoded = t.key[:0], t.encoded[:0]
	for _, at := range added {
		all, err := exact.AppendKey(t.key, &t.entries.at(at.id).key)
		// A key that cannot be encoded is not there.
		if key := all[len(t.key):]; err == nil && !t.deleted[string(key)] {
			added[len(t.encoded)] = at
			t.key, t.encoded = all, append(t.encoded, key)
		}
	}
	t.fail(t.disk.Find(section, t.encoded, func(i int, stored []byte) {
		id := added[i].id
		e := t.entries.at(id)
		serial, round := t.decode(stored, &e.value)
		*t.copies.grownAt(id) = diskCopy{serial: serial, exists: true, current: true, listed: round == t.round}
		added[i].isNew = false
		t.measure(id)
		if t.onLoad != nil {
			t.onLoad(id, e.key)
		}
	}))
}

func (t *table[K, V]) decode(stored []byte, value *V) (serial, round uint64) {
	r := varint.Reader{Rest: stored}
	serial, round = r.Uint(), r.Uint()
	t.fail(t.values.read(unchecked.String(r.Rest), value))
	return serial, round
}

// noteChanges gives the changed entries their serial numbers, and notes that their copies are old.
func (t *table[K, V]) noteChanges() {
	for _, id := range t.changed {
		if c := t.copies.grownAt(id); !t.entries.at(id).removed {
			c.current = false
			if c.serial == 0 {
				t.serials++
				c.serial = t.serials
			}
		}
	}
}

// write brings the copy of an entry up to date. noteChanges must come first.
func (t *table[K, V]) write(id uint32) (err error) {
	e, c := t.entries.at(id), t.copies.grownAt(id)
	if c.current || c.serial == 0 {
		return nil
	}
	if c.exists {
		t.key, err = exact.AppendKey(t.key[:0], &e.key)
	} else {
		t.key, err = t.appendKey(t.key[:0], &e.key)
	}
	if err != nil {
		return err
	}
	round := t.round - 1
	if e.changed {
		round++
	}
	t.value = append(binary.AppendUvarint(binary.AppendUvarint(t.value[:0], c.serial), round), t.values.prefix...)
	t.value, err = exact.Append(t.value, &e.value)
	if err != nil {
		return err
	}
	t.disk.Put(t.section(e.key), t.key, t.value)
	c.exists, c.current, t.wrote = true, true, true
	return nil
}

// deleteStored removes the copy of an entry, if it has one.
func (t *table[K, V]) deleteStored(id uint32) {
	if int(id/chunkLen) >= len(t.copies) {
		return
	}
	if t.copies.at(id).exists {
		t.deleteKey(t.entries.at(id).key)
	}
	*t.copies.at(id) = diskCopy{}
}

func (t *table[K, V]) deleteKey(key K) {
	const mostDeleted = 1 << 14
	t.disk.Delete(t.section(key), t.encodeKey(key))
	if !t.partial {
		return
	}
	if t.deleted == nil {
		t.deleted = map[string]bool{}
	}
	t.deleted[string(t.key)] = true
	if len(t.deleted) >= mostDeleted {
		t.flush()
	}
}

func (t *table[K, V]) flush() {
	t.fail(t.disk.Flush())
	t.deleted = nil
}

// save ends a round, and adds what has changed in it to the checkpoint.
func (t *table[K, V]) save(barrier *flow.Barrier) {
	durable := t.durable()
	if !durable && barrier.Last {
		return
	}
	if durable || t.evictable {
		t.noteChanges()
	}
	for _, id := range t.changed {
		if durable {
			if err := t.write(id); err != nil {
				t.fail(fmt.Errorf("saving its state: %w", err))
			}
		}
		if t.partial {
			t.copies.grownAt(id).listed = false
		}
		t.entries.at(id).changed = false
		t.releaseRemoved(id)
	}
	if t.wrote || t.migrated != nil {
		t.round++
		if durable {
			t.stage.Put(progressKey, binary.AppendUvarint(binary.AppendUvarint(nil, t.serials), t.round))
		}
	}
	for _, name := range t.migrated {
		t.stage.Delete(name)
	}
	t.changed, t.migrated, t.deleted, t.wrote = nil, nil, nil, false
	if durable {
		t.fail(t.disk.Checkpoint(barrier))
	} else {
		t.flush()
	}
}

// evict moves all entries to disk. Without a store, it leaves them for good if one cannot be stored.
func (t *table[K, V]) evict() {
	t.noteChanges()
	for id := range t.made {
		if err := t.write(id); err != nil && !t.durable() && !t.partial {
			t.evictable, t.copies = false, nil
			t.disk.Clear()
			return
		} else if err != nil {
			t.fail(fmt.Errorf("moving its state to disk: %w", err))
		}
	}
	for _, id := range t.changed {
		if e := t.entries.at(id); t.evicted != nil && !e.removed && !t.copies.at(id).listed {
			t.listings++
			t.evicted.Add(spill.Place{Rank: t.listings}, t.encodeKey(e.key), nil)
		}
	}
	t.entries, t.weights, t.copies, t.changed = nil, nil, nil, t.changed[:0]
	t.reset()
	t.generation++
	t.size, t.recent, t.partial = 0, 0, true
	t.memory.Set(0)
	t.flush()
	if t.onEvict != nil {
		t.onEvict()
	}
}

// unload moves some entries to disk.
func (t *table[K, V]) unload(ids []uint32) {
	t.noteChanges()
	for _, id := range ids {
		t.fail(t.write(id))
		t.copies.at(id).exists = false // so that its removal leaves the copy
		t.remove(id)
	}
	t.flush()
}

// eachStored visits the entries on disk in some sections, in the order of their first appearance.
// visit may use the table.
func (t *table[K, V]) eachStored(from, to int64, visit func(key K, value V) error) error {
	err := t.disk.Scan(from, to, func(_ int64, key, stored []byte) error {
		t.sorter.Add(spill.Place{Rank: (&varint.Reader{Rest: stored}).Uint()}, key, stored)
		return t.sorter.Err()
	})
	if err != nil {
		return err
	}
	return t.sorter.Each(func(_ spill.Place, key, stored []byte) error { return t.visitStored(key, stored, visit) })
}

// allStored is eachStored for all sections.
func (t *table[K, V]) allStored(visit func(key K, value V) error) error {
	return t.eachStored(math.MinInt64, math.MaxInt64, visit)
}

func (t *table[K, V]) visitStored(encoded, stored []byte, visit func(K, V) error) error {
	var key K
	var value V
	_, err := exact.Read(encoded, &key)
	t.decode(stored, &value)
	if err != nil || t.err != nil {
		return cmp.Or(err, t.err)
	}
	return visit(key, value)
}

// eachEvicted visits the keys that have changed since the last barrier, in the order of their first
// change. They must all have been evicted.
func (t *table[K, V]) eachEvicted(visit func(key K, value V) error) error {
	var keys [][]byte
	visitKeys := func() error {
		values := make([][]byte, len(keys))
		err := t.disk.Find(0, keys, func(i int, stored []byte) { values[i] = slices.Clone(stored) })
		for i := 0; i < len(keys) && err == nil; i++ {
			err = t.visitStored(keys[i], values[i], visit)
		}
		keys = keys[:0]
		return err
	}
	err := t.evicted.Each(func(_ spill.Place, key, _ []byte) error {
		keys = append(keys, slices.Clone(key))
		if len(keys) < resultsPerBatch/4 {
			return nil
		}
		return visitKeys()
	})
	if err != nil {
		return err
	}
	return visitKeys()
}

var errFound = errors.New("found")

// firstSection returns the lowest section of a table, from one on, that has a key.
func firstSection(disk *spill.Table, from int64) (section int64, found bool, err error) {
	err = disk.Scan(from, math.MaxInt64, func(at int64, _, _ []byte) error {
		section, found = at, true
		return errFound
	})
	if found {
		err = nil
	}
	return section, found, err
}
