package spill

import (
	"cmp"
	"context"
	"io"
	"math"
	"slices"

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
		if m.err == nil {
			m.output.name = m.name
		}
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
		return t.writeEntries(to, newFilter(3*len(b.refs)), final, b.drain)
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

// writeEntries writes the entries that each visits. final says that no run is older. It may run in a
// goroutine of its own.
func (t *Table) writeEntries(to io.Writer, f filter, final bool, each func(func(*entry) error) error) (*run, error) {
	return writeRun(to, tableBlockBytes, f, func(w *runWriter) error {
		c := combiner{emit: w.add, final: final}
		if err := each(c.add); err != nil {
			return err
		}
		if err := cmp.Or(c.flush(), w.finish()); err != nil {
			return err
		}
		w.tier = tierOf(w.end)
		if t.saver == nil {
			return nil
		}
		return w.writeIndex()
	})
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
