package spill

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
)

const (
	// tableBlockBytes is what a Table reads to find one key.
	tableBlockBytes = 4 << 10
	// smallRun is the size up to which a run stays in memory, and is saved as a value of the store.
	smallRun = 32 << 10
)

// A Table maps keys to values, both of which are bytes. It is a log-structured merge tree, whose
// runs are sorted by section and then by the hash of the key. Each run has a filter in memory, so
// a key that is not there rarely costs a read.
//
// A section is a number that groups keys, such as their window. Equal keys in different sections
// are different keys.
//
// Writes are buffered: Find and Scan are sure to see only those before the last Flush or
// Checkpoint. A write that fails makes the later calls that return an error fail. Find and Get may
// be called concurrently, but not with the other methods.
type Table struct {
	stage  *flow.Stage
	memory Account
	err    error

	// entries takes the writes. A full one changes places with spare, which flushing then writes in the background.
	entries, spare buffer
	spareSize      int
	flushing       *merge
	bufferLimit    int
	runs           []*run // oldest first
	// floor is the lowest section that has not been dropped.
	floor    int64
	scanning bool

	compactor
	saver *saver // nil unless the table is part of checkpoints
}

// OpenTemporaryTable returns an empty table, which the caller must close.
func OpenTemporaryTable(stage *flow.Stage) *Table {
	return &Table{stage: stage, memory: Account{Stage: stage}, bufferLimit: share(stage, 24, 64<<10, 16<<20), floor: math.MinInt64}
}

// NewTemporaryTable returns an empty table that lasts for one run. Call it before Run.
func NewTemporaryTable(stage *flow.Stage) *Table {
	t := OpenTemporaryTable(stage)
	stage.OnClose(t.Close)
	return t
}

// Close frees the table's memory and temporary files.
func (t *Table) Close() error {
	t.Clear()
	if t.saver != nil {
		t.saver.close()
	}
	return nil
}

// NewTable returns a table that is part of each checkpoint, if the pipeline is durable. name, of
// letters only, tells it from the stage's other tables. Call it before Run. It restores itself
// before the OnRecovered hooks that are added later, and for that reads no entries.
func NewTable(stage *flow.Stage, name string) *Table {
	t := NewTemporaryTable(stage)
	if stage.Pipeline().Durable() {
		t.saver = &saver{stage: stage, table: name}
		stage.OnRecovered(func(ctx context.Context) error { return t.explain(t.restore(ctx)) })
	}
	return t
}

// Hash returns what a Table sorts a key by. Stored runs depend on it.
func Hash(key []byte) uint64 { return xxhash.Sum64(key) }

// Put sets the value of a key.
func (t *Table) Put(section int64, key, value []byte) { t.write(section, replaces, key, value) }

// Append adds to the end of a key's value, without reading it.
func (t *Table) Append(section int64, key, more []byte) { t.write(section, appends, key, more) }

// Delete removes a key.
func (t *Table) Delete(section int64, key []byte) { t.write(section, deletes, key, nil) }

func (t *Table) write(section int64, op operation, key, value []byte) {
	if t.err != nil {
		return
	}
	t.entries.add(Place{section, Hash(key)}, op, key, value)
	if t.entries.used() >= t.bufferLimit {
		t.startFlush()
	}
}

// startFlush begins to write a full buffer, once the last one is written.
func (t *Table) startFlush() {
	t.awaitFlush()
	t.entries, t.spare = t.spare, t.entries
	t.spareSize = t.spare.size() + len(t.spare.refs)*unchecked.SizeOf[ref]()
	if t.tidy() != nil {
		return
	}
	m, final := &merge{done: make(chan struct{})}, len(t.runs) == 0
	t.flushing = m
	go func() {
		defer close(m.done)
		m.output, m.err = t.writeBuffer(&t.spare, final)
	}()
}

func (t *Table) awaitFlush() {
	if m := t.flushing; m != nil {
		<-m.done
		t.flushing, t.spareSize = nil, t.spare.size()
		t.addRun(m.output, m.err)
	}
}

func (t *Table) addRun(r *run, err error) {
	if err == nil {
		t.runs = append(t.runs, r)
	}
	t.err = cmp.Or(t.err, err)
}

func (t *Table) writeBuffer(b *buffer, final bool) (*run, error) {
	return writeTemporary(t.stage, len(b.data) <= smallRun, func(to io.Writer) (*run, error) {
		return t.writeRun(to, newFilter(3*len(b.refs)), final, b.drain)
	})
}

// Err returns the error that has made the table drop writes.
func (t *Table) Err() error { return t.err }

// Empty reports true only if the table has no keys. It may report false once they are all deleted.
func (t *Table) Empty() bool {
	return len(t.runs) == 0 && len(t.entries.refs) == 0 && t.flushing == nil && t.err == nil
}

// Flush makes the writes so far visible.
func (t *Table) Flush() error {
	t.awaitFlush()
	if len(t.entries.refs) > 0 && t.err == nil {
		t.addRun(t.writeBuffer(&t.entries, len(t.runs) == 0))
	}
	return t.tidy()
}

// tidy looks after the runs, once there is a new one.
func (t *Table) tidy() error {
	if t.err == nil && !t.scanning {
		t.err = t.compact()
	}
	t.account()
	return t.err
}

// writeRun writes the entries that each visits. final says that no run is older. It may run in a
// goroutine of its own.
func (t *Table) writeRun(to io.Writer, f filter, final bool, each func(func(*entry) error) error) (*run, error) {
	w := runWriter{run: &run{filter: f}, to: to, blockBytes: tableBlockBytes}
	c := combiner{emit: w.add, final: final}
	if err := each(c.add); err != nil {
		return nil, err
	}
	if err := cmp.Or(c.flush(), w.finish()); err != nil {
		return nil, err
	}
	w.tier = tierOf(w.end)
	if t.saver == nil {
		return w.run, nil
	}
	return w.run, w.writeIndex()
}

// filterAllowance returns the bytes that all filters may take: most of what other stages leave.
// Nothing saves more time for each byte.
func (t *Table) filterAllowance() int {
	m := t.stage.Pipeline().Memory()
	if m.Limit() == 0 {
		return math.MaxInt
	}
	return max(int(m.Free()+t.stage.Held())/4*3, guaranteed(m, 16), 64<<10)
}

// account declares the table's memory. If that is too much it halves the largest filters, which
// adds the fewest reads for each byte that it frees.
func (t *Table) account() {
	for {
		size := 0
		for _, r := range t.runs {
			size += r.memory()
		}
		t.memory.Set(size + t.mergeMemory() + t.entries.size() + t.spareSize)
		if len(t.runs) == 0 || size <= t.filterAllowance() {
			return
		}
		largest := slices.MaxFunc(t.runs, func(x, y *run) int { return len(x.filter) - len(y.filter) })
		if len(largest.filter)*filterBlockBytes <= size/64 {
			return
		}
		largest.filter = largest.filter.halved()
	}
}

// A search is the memory that Find works in.
type search struct {
	ranks       []uint64
	signatures  []signature
	settled     []bool
	hits, spare []ref
	room        []byte
	// tails has what newer runs append to a value that is yet to be found.
	tails map[int][]byte
}

var searches = sync.Pool{New: func() any { return &search{tails: map[int][]byte{}} }}

// Find calls found, in any order, with the index of each key that the table has. The value is
// valid only during the call.
func (t *Table) Find(section int64, keys [][]byte, found func(i int, value []byte)) error {
	if len(t.runs) == 0 || len(keys) == 0 || section < t.floor || t.err != nil {
		return t.err
	}
	s := searches.Get().(*search)
	defer searches.Put(s)
	s.reset(section, keys)
	for _, r := range slices.Backward(t.runs) {
		if r.entries == 0 || section < r.blocks[0].first.Section || section > r.last.Section {
			continue
		}
		if err := s.searchRun(r, section, keys, found); err != nil {
			return t.explain(err)
		}
	}
	for i, tail := range s.tails {
		found(i, tail)
	}
	return nil
}

func (s *search) reset(section int64, keys [][]byte) {
	n := len(keys)
	s.ranks, s.signatures, s.settled = resized(s.ranks, n), resized(s.signatures, n), resized(s.settled, n)
	s.hits, s.spare = resized(s.hits, n), resized(s.spare, n)
	clear(s.settled)
	clear(s.tails)
	for i, key := range keys {
		s.ranks[i] = Hash(key)
		s.signatures[i] = signatureOf(Place{section, s.ranks[i]})
	}
}

func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// searchRun looks for the keys that pass a run's filter in the order of the run, so that it reads
// no block twice.
func (s *search) searchRun(r *run, section int64, keys [][]byte, found func(int, []byte)) error {
	hits := slices.DeleteFunc(r.filter.appendHits(s.hits[:0], s.signatures), func(hit ref) bool { return s.settled[hit.at] })
	for i, hit := range hits {
		hits[i].number = s.ranks[hit.at]
	}
	radixSort(hits, s.spare[:len(hits)])
	eachTie(hits, func(tied []ref) {
		slices.SortFunc(tied, func(x, y ref) int { return bytes.Compare(keys[x.at], keys[y.at]) })
	})
	c := cursor{run: r, room: s.room}
	for _, hit := range hits {
		at, key := Place{section, hit.number}, keys[hit.at]
		err := c.seek(at)
		for err == nil && !c.ended && c.Place == at && bytes.Compare(c.key(), key) < 0 {
			err = c.next()
		}
		if err != nil {
			return err
		}
		if !c.ended && c.Place == at && bytes.Equal(c.key(), key) {
			s.apply(hit.at, &c.entry, found)
		}
	}
	s.room = c.room
	return nil
}

// apply takes the next older entry of key i.
func (s *search) apply(i int, e *entry, found func(int, []byte)) {
	value := e.value()
	tail, hasTail := s.tails[i]
	if hasTail || e.operation == appends {
		s.tails[i] = slices.Concat(value, tail)
	} else if e.operation == replaces {
		found(i, value)
	}
	s.settled[i] = e.operation != appends
}

// Get returns a copy of one key's value.
func (t *Table) Get(section int64, key []byte) (value []byte, ok bool, err error) {
	err = t.Find(section, [][]byte{key}, func(_ int, found []byte) { value, ok = bytes.Clone(found), true })
	return value, ok, err
}

// Scan visits the keys of the sections from one up to and including another, by section and then by
// hash. The slices are valid only during the call. visit may write to the table.
func (t *Table) Scan(from, to int64, visit func(section int64, key, value []byte) error) error {
	if t.err != nil {
		return t.err
	}
	defer func(was bool) { t.scanning = was }(t.scanning)
	t.scanning = true
	var visitErr error
	c := combiner{final: true, emit: func(e *entry) error {
		visitErr = visit(e.Section, e.key(), e.value())
		return visitErr
	}}
	err := mergeRuns(t.runs, Place{max(from, t.floor), 0}, Place{to, math.MaxUint64}, 2*tableBlockBytes, c.add)
	if err == nil {
		err = c.flush()
	}
	return cmp.Or(visitErr, t.explain(err))
}

// DropBefore removes the sections below one, for good: later writes to them are lost.
func (t *Table) DropBefore(section int64) { t.floor = max(t.floor, section) }

// Clear removes all keys, and undoes DropBefore.
func (t *Table) Clear() {
	t.awaitFlush()
	t.cancelMerges()
	t.retire(t.runs)
	t.runs, t.entries, t.spare, t.spareSize, t.floor = nil, buffer{}, buffer{}, 0, math.MinInt64
	t.account()
}
