package steps

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state/spill"
)

// A ranker's rankTable is a cache of a table on disk. There the value of a key is a log of
// updates. Each has the key's serial number, its first rank that is due, how often each rank has
// been written, the rows to retract, and the new rows in order. Inserting those gives the list again.

const (
	// progressKey is where a ranker saves how many keys it has seen, and whether any is due.
	progressKey = "progress"
	// keysPerLoad is how many keys are read together for emission.
	keysPerLoad = 256
)

// storedRanks is what a ranker knows of its keys on disk.
type storedRanks struct {
	table *spill.Table
	// partial says that the table has keys which are not in memory.
	partial bool
	// epoch counts the evictions, each of which ends the ids of all keys.
	epoch int
	// evictedDue lists the due keys that have been evicted. unlistedDue says that only a scan can
	// find them all. emitting is the list that is being read.
	evictedDue, emitting *spill.Sorter
	unlistedDue          bool

	progress    string
	key, update []byte
}

func (t *ranker) inStep(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the state of step %q: %w", t.stage.ID(), err)
}

func (t *ranker) restore(ctx context.Context) error {
	saved, err := t.stage.Get(ctx, progressKey)
	if saved == nil {
		return err
	}
	r := varint.Reader{Rest: saved}
	t.progress, t.serials, t.unlistedDue, t.partial = string(saved), r.Uint(), r.Uint() == 1, !t.table.Empty()
	return t.headers.restore(ctx, t.stage)
}

// save adds what has changed to a checkpoint.
func (t *ranker) save(barrier *flow.Barrier) error {
	if t.stage.Pipeline().Durable() {
		t.writeChanged()
		t.headers.save(t.stage)
		if progress := append(binary.AppendUvarint(nil, t.serials), bit(t.anyDue())); string(progress) != t.progress {
			t.progress = string(progress)
			t.stage.Put(progressKey, progress)
		}
	}
	return t.table.Checkpoint(barrier)
}

func (t *ranker) anyDue() bool { return len(t.due) > 0 || !t.evictedDue.Empty() || t.unlistedDue }

func (t *ranker) storedKey(id uint32) []byte {
	t.key = t.keys.Key(id).AppendStored(t.key[:0])
	return t.key
}

func (t *ranker) writeChanged() {
	for _, id := range t.changed {
		l, rows := &t.lists[id], t.rowsOf(id)
		whole := l.logged == 0 || int(l.logged) > 2*t.N
		u := binary.AppendUvarint(binary.AppendUvarint(t.update[:0], l.serial), uint64(l.due))
		u = binary.AppendUvarint(u, uint64(len(t.written[id])))
		for _, times := range t.written[id] {
			u = binary.AppendUvarint(u, uint64(times))
		}
		if whole {
			l.logged = 0
		}
		for _, row := range t.earlier[id] {
			u, l.logged = t.appendRow(u, row), l.logged+1
		}
		u = append(u, 0)
		for i := range rows {
			if whole || rows[i].unsaved {
				u, l.logged, rows[i].unsaved = t.appendRow(u, rows[i]), l.logged+1, false
			}
		}
		u = append(u, 0)
		t.update, l.logged, l.changed = u, l.logged+1, false
		if whole {
			t.table.Put(0, t.storedKey(id), t.update)
		} else {
			t.table.Append(0, t.storedKey(id), t.update)
		}
	}
	t.changed = t.changed[:0]
}

// appendRow appends a row after one more than the number of its header. A 0 ends a list of rows.
func (t *ranker) appendRow(dst []byte, row rankedRow) []byte {
	block := t.blocks[row.block]
	return append(binary.AppendUvarint(dst, uint64(block.header.number+1)), block.rowBytes(row.offset)...)
}

// account declares the memory of the cache, and moves all of it to disk if it is too much.
func (t *ranker) account() error {
	t.compact()
	if t.memory.Set(t.size()); !t.memory.Crowded() {
		return nil
	}
	return t.evict()
}

func (t *ranker) evict() error {
	t.writeChanged()
	for _, id := range t.due {
		if !t.eager() || t.Revising.Restates != nil { // they are emitted seldom, or with all others
			t.unlistedDue = true
			break
		}
		t.evictedDue.Add(spill.Place{Rank: t.lists[id].serial}, t.storedKey(id), nil)
	}
	t.partial = true
	t.forget()
	return t.table.Flush()
}

// forget empties the cache.
func (t *ranker) forget() {
	t.rankTable = rankTable{n: t.n, serials: t.serials, tracks: t.tracks, remembers: t.remembers}
	t.epoch++
	t.memory.Set(0)
}

// idsOf returns the id of each row's key, whose list is then in memory. values is nil if there are no keys.
func (t *ranker) idsOf(values *record.Vector, rows int) ([]uint32, error) {
	t.arena.Reset()
	if values == nil {
		values = t.arena.Repeat(record.Value{}, rows)
	}
	known := len(t.lists)
	ids, _ := t.keys.Add(&t.arena, values)
	if err := t.load(known, nil); err != nil {
		return nil, err
	}
	for _, id := range ids {
		if int(id) >= known && t.lists[id].serial == 0 {
			t.serials++
			t.lists[id].serial = t.serials
			t.noteChange(id)
		}
	}
	return ids, nil
}

// load makes the lists of the keys from an id on. logs has the log of each, or is nil if they must be looked up.
func (t *ranker) load(from int, logs [][]byte) error {
	t.growLists()
	loader := rankLoader{rankTable: &t.rankTable, headers: t.headers.all(), firstBlock: len(t.blocks)}
	for i, log := range logs {
		loader.read(uint32(from+i), log)
	}
	if logs != nil || !t.partial || from == len(t.lists) {
		return loader.err
	}
	wanted := make([][]byte, len(t.lists)-from)
	for i := range wanted {
		wanted[i] = slices.Clone(t.storedKey(uint32(from + i)))
	}
	err := t.table.Find(0, wanted, func(i int, log []byte) { loader.read(uint32(from+i), log) })
	return cmp.Or(err, loader.err)
}

// eachStored brings the due keys, or all, into memory in the order of their first records, and calls
// visit with the ids of some at a time.
func (t *ranker) eachStored(all bool, visit func(ids []uint32)) error {
	if err := t.evict(); err != nil {
		return err
	}
	sorter, scans := t.evictedDue, all || t.unlistedDue
	t.evictedDue, t.emitting, t.unlistedDue = t.emitting, sorter, false
	if scans {
		sorter.Reset() // the listed keys come again with their logs
		if err := t.listStored(sorter, all); err != nil {
			return err
		}
	}
	var logs [][]byte
	var last uint64
	flush := func() error {
		from := len(t.lists)
		if err := t.load(from, logs); err != nil {
			return err
		}
		logs = nil
		visit(t.idsFrom(from))
		return t.account()
	}
	err := sorter.Each(func(place spill.Place, key, log []byte) error {
		if place.Rank == last {
			return nil
		}
		last = place.Rank
		t.arena.Reset()
		t.keys.AddOne(&t.arena, record.ReadValue(&varint.Reader{Rest: key}))
		if scans {
			logs = append(logs, slices.Clone(log))
		}
		if t.keys.Len()-len(t.lists) < keysPerLoad {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

func (t *ranker) listStored(sorter *spill.Sorter, all bool) error {
	return t.table.Scan(0, 0, func(_ int64, key, log []byte) error {
		var last rankUpdate
		for r := (varint.Reader{Rest: log}); len(r.Rest) > 0; {
			last = readRankUpdate(&r, func(r *varint.Reader, _ uint64, _ bool) { _, _ = r.Text(), r.Text() })
		}
		if all || last.due > 0 {
			sorter.Add(spill.Place{Rank: last.serial}, key, log)
		}
		return nil
	})
}

// A rankUpdate is an update without its rows.
type rankUpdate struct {
	serial  uint64
	due     uint32
	written []uint32
}

// readRankUpdate reads an update, and has readRow read each of its rows.
func readRankUpdate(r *varint.Reader, readRow func(r *varint.Reader, header uint64, retracts bool)) rankUpdate {
	u := rankUpdate{serial: r.Uint(), due: uint32(r.Uint())}
	for range r.Count() {
		u.written = append(u.written, uint32(r.Uint()))
	}
	for _, retracts := range [...]bool{true, false} {
		for header := r.Uint(); header > 0; header = r.Uint() {
			readRow(r, header-1, retracts)
		}
	}
	return u
}

// A rankLoader reads logs into a rankTable.
type rankLoader struct {
	*rankTable
	headers []*blockHeader
	// firstBlock is the first that it may add rows to. Other workers may be reading the earlier ones.
	firstBlock int
	// added has the new rows of one update.
	added []rankedRow
	err   error
}

func (l *rankLoader) read(id uint32, log []byte) {
	var u rankUpdate
	var earlier []rankedRow
	r, list := varint.Reader{Rest: log}, &l.lists[id]
	for len(r.Rest) > 0 {
		earlier, l.added, list.logged = nil, l.added[:0], list.logged+1
		u = readRankUpdate(&r, func(r *varint.Reader, header uint64, retracts bool) {
			if header >= uint64(len(l.headers)) {
				r.Fail()
				return
			}
			list.logged++
			if row := l.readRow(r, l.headers[header]); retracts {
				earlier = append(earlier, row)
			} else {
				l.added = append(l.added, row)
			}
		})
		if len(l.added) > 0 {
			l.merge(id, l.placeOf(l.rowsOf(id), &l.added[0]), l.added)
		}
	}
	if r.Damaged {
		l.err = checkpoint.ErrDamaged
	}
	if list.serial, list.due = u.serial, u.due; u.due > 0 {
		l.due = append(l.due, id)
	}
	setIfAny(&l.written, id, u.written)
	setIfAny(&l.earlier, id, earlier)
}

func (l *rankLoader) readRow(r *varint.Reader, header *blockHeader) rankedRow {
	last := len(l.blocks) - 1
	if last < l.firstBlock || l.blocks[last].header != header || len(l.blocks[last].data) > rankBlockBytes {
		last, l.blocks = last+1, append(l.blocks, &packedBlock{header: header})
	}
	block := l.blocks[last]
	row := rankedRowAt(block, block.readRow(r))
	row.block, l.bytes, l.packed = uint32(last), l.bytes+len(block.data)-int(row.offset), l.packed+1
	return row
}
