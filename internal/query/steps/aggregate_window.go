package steps

import (
	"cmp"
	"encoding/binary"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
)

// A windowKeeper holds each open window in a table of its own, in which each key has the
// window's number as its prefix. A written window moves to the archive. Late records open it
// again with an empty table, which is merged with the archived one when it is due.
//
// When memory runs out, the groups of all open windows go to the store. Those windows stay there
// until they expire, and their tables have only the groups that have got records since.
type windowKeeper struct {
	*aggregator
	windows  *state.WindowClock
	archive  *state.Archive
	schedule *state.Schedule[int64]
	open     map[int64]*trackedTable
	bytes    int
	// lastGroups is the number of groups in the table that was filled last.
	lastGroups int
	// These are the windows that this barrier has changed, and those that it has written.
	changed, closed []int64
	// emptied says that it has moved groups to the store.
	emptied bool
	// storedEnds has the windows of the store by their ends.
	storedEnds state.Timers[int64]

	// reading is the window whose groups the journal is giving, or nil in a journal of format 1.
	reading *trackedTable
}

func newWindowKeeper(a *aggregator) *windowKeeper {
	k := &windowKeeper{aggregator: a, archive: state.NewArchive(a.stage), open: map[int64]*trackedTable{}}
	k.windows, _ = state.NewWindowClock(a.stage, a.compiled.Windows, a.compiled.Timing) // compile has checked them
	k.schedule = state.NewSchedule(k.windows.Clock, func(number int64) (int64, bool) { return k.windows.Span(number).End, true })
	a.clock = k.windows
	return k
}

func (k *windowKeeper) flush(barrier *flow.Barrier, added []newGroups, out *resultWriter) error {
	if k.stage.Pipeline().Atomic() && !k.overflow.used.Load() {
		return k.emitOnce(added, out)
	}
	if err := k.eachAdded(added, func(added []newGroups) error { return k.collect(added) }); err != nil {
		return err
	}
	slices.Sort(k.changed)
	k.changed = slices.Compact(k.changed)
	k.releaseWorkers()
	k.windows.Advance(barrier)
	k.closed = k.schedule.TakeDue()
	for _, number := range k.closed {
		if err := k.close(number, out); err != nil {
			return err
		}
	}
	for _, number := range k.storedEnds.PopUntil(k.windows.Horizon()) {
		k.stored.deleteNote(number)
		k.stored.table.DropBefore(number + 1)
	}
	k.reviser.expire(k.windows.Horizon())
	return k.archive.Checkpoint(barrier, k.windows.Horizon())
}

// A paneGroups is consecutive groups of a worker's table that are in one pane.
type paneGroups struct {
	pane     int64
	order    int
	table    *groupTable
	from, to uint32
}

// byWindow yields each window that the workers have groups for, in order, with those groups in
// the order of their first records.
func (k *windowKeeper) byWindow(added []newGroups) iter.Seq2[int64, []paneGroups] {
	var all []paneGroups
	for _, d := range added {
		for id := d.from; id < d.to; id++ {
			pane, _ := keys.CutPrefix(d.table.keys.Key(id))
			if id == d.from || all[len(all)-1].pane != pane {
				all = append(all, paneGroups{pane: pane, order: len(all), table: d.table, from: id})
			}
			all[len(all)-1].to = id + 1
		}
	}
	slices.SortFunc(all, func(x, y paneGroups) int { return cmp.Or(cmp.Compare(x.pane, y.pane), x.order-y.order) })
	return func(yield func(int64, []paneGroups) bool) {
		var groups []paneGroups
		for number := int64(math.MinInt64); len(all) > 0; {
			first, last := k.windows.OfPane(all[0].pane)
			if last < number {
				all = all[1:]
				continue
			}
			number, groups = max(number, first), groups[:0]
			for _, g := range all {
				if first, _ := k.windows.OfPane(g.pane); first > number {
					break
				}
				groups = append(groups, g)
			}
			slices.SortFunc(groups, func(x, y paneGroups) int { return x.order - y.order })
			if !yield(number, groups) {
				return
			}
			number++
		}
	}
}

func (k *windowKeeper) addToWindow(m *merger, number int64, groups []paneGroups) {
	if m.into.keys.Len() == 0 { // a window is likely to be like the last, and growing step by step is slow
		most := 0
		for _, g := range groups {
			most += int(g.to - g.from)
		}
		m.into.reserve(min(most, k.lastGroups+k.lastGroups/8))
	}
	for _, g := range groups {
		for id := g.from; id < g.to; id++ {
			m.addUnder(g.table, id, number)
		}
	}
}

// emitOnce emits windows that are complete. It builds only a few at a time, and small ones share
// a table.
func (k *windowKeeper) emitOnce(added []newGroups, out *resultWriter) error {
	m := merger{into: k.compiled.newGroupTable(), arena: &k.arena}
	emit := func() error {
		m.flush()
		g := m.into
		m.into, k.lastGroups = k.compiled.newGroupTable(), g.keys.Len()
		k.memory.Set(g.size())
		return out.write(&trackedTable{groupTable: g}, revision{current: sequence(g.keys.Len())})
	}
	for number, groups := range k.byWindow(added) {
		k.addToWindow(&m, number, groups)
		if m.into.keys.Len()+len(m.keys) < blockRows {
			continue
		}
		if err := emit(); err != nil {
			return err
		}
	}
	return emit()
}

// collect merges the workers' groups into the open windows.
func (k *windowKeeper) collect(added []newGroups) error {
	m := merger{arena: &k.arena}
	for number, groups := range k.byWindow(added) {
		g := k.open[number]
		if g == nil {
			g = k.compiled.newTrackedTable()
			k.open[number] = g
			k.schedule.Add(number)
		}
		k.bytes -= g.size()
		m.into, m.beforeChange = g.groupTable, func(ids []uint32) { g.touch(ids, false) }
		k.addToWindow(&m, number, groups)
		m.flush()
		k.changed, k.bytes, k.lastGroups = append(k.changed, number), k.bytes+g.size(), g.keys.Len()
		// Sliding windows may multiply a group by thousands, so look at the memory as we go.
		if !k.account() {
			continue
		}
		if err := k.spill(); err != nil {
			return err
		}
	}
	const windowBytes = 400
	return checkFits(k.stage, len(k.open)*windowBytes)
}

// spill moves the groups of the open windows to the store.
func (k *windowKeeper) spill() error {
	for number, g := range k.open {
		if g.keys.Len() == 0 {
			continue
		}
		if !k.stored.has(number) {
			k.storedEnds.Add(k.windows.Span(number).End, number)
			if err := k.storeWritten(number); err != nil {
				return err
			}
		}
		if err := k.stored.add(number, g, always); err != nil {
			return err
		}
		k.open[number] = k.compiled.newTrackedTable()
	}
	k.bytes, k.changed, k.emptied = 0, nil, true
	k.account()
	return nil
}

// storeWritten copies a window from the archive to the store, if it has been written.
func (k *windowKeeper) storeWritten(number int64) error {
	if !k.archive.Has(number) {
		return nil
	}
	written, err := k.readPage(k.archive, number)
	if err != nil {
		return err
	}
	return k.stored.add(number, written, never)
}

// close writes an open window, and keeps it for late records.
func (k *windowKeeper) close(number int64, out *resultWriter) error {
	g, span := k.open[number], k.windows.Span(number)
	delete(k.open, number)
	k.bytes -= g.size()
	keep := span.End > k.windows.Horizon() && !k.stage.Pipeline().Atomic()
	if k.stored.has(number) {
		k.reviser.restate(span)
		return k.stored.emit(emission{section: number, compare: true, keep: keep}, g, out)
	}
	due, replaced := sequence(g.keys.Len()), []touchedGroup(nil)
	if k.archive.Has(number) {
		written, err := k.readPage(k.archive, number)
		if err != nil {
			return err
		}
		m := written.merger(&k.arena, true)
		for _, id := range due {
			m.add(g.groupTable, id, g.keys.Key(id))
		}
		m.flush()
		g, replaced = written, written.markDue()
		due = g.takeDue()
	}
	changes := out.number(g, due, replaced)
	if keep {
		page := k.compiled.appendPageHeader(nil)
		for id := range uint32(g.keys.Len()) {
			page = g.appendWritten(page, id)
		}
		if err := k.archive.Put(number, span, page); err != nil {
			return err
		}
	}
	k.reviser.restate(span)
	return out.write(g, changes)
}

func (k *windowKeeper) spans(r resultRows, set func(i int, span state.Span)) {
	var span state.Span
	var last int64
	for i, id := range r.ids {
		if number, _ := keys.CutPrefix(r.keys.Key(id)); i == 0 || number != last {
			span, last = k.windows.Span(number), number
		}
		set(i, span)
	}
}

func (k *windowKeeper) wantsSnapshot() bool {
	return k.emptied || len(k.closed) > 0 && len(k.open) == 0
}

func (k *windowKeeper) write(whole bool) {
	entry := func(kind byte, number int64) {
		k.journal.add(func(dst []byte) []byte { return binary.AppendVarint(append(dst, kind), number) })
	}
	numbers := k.changed
	if whole {
		numbers = slices.Sorted(maps.Keys(k.open))
	} else {
		for _, number := range k.closed {
			entry(closedEntry, number)
		}
	}
	for _, number := range numbers {
		if g := k.open[number]; g != nil {
			entry(windowEntry, number)
			g.save(k.journal, whole)
		}
	}
}

func (k *windowKeeper) endBarrier() {
	for _, number := range k.changed {
		if g := k.open[number]; g != nil {
			k.bytes -= g.size()
			g.clearTouched()
			k.bytes += g.size()
		}
	}
	k.changed, k.closed, k.emptied = nil, nil, false
}

func (k *windowKeeper) read(kind uint64, r *varint.Reader) {
	switch {
	case kind == windowEntry:
		k.reading = k.restoredWindow(r.Int())
	case kind == closedEntry:
		delete(k.open, r.Int())
	case kind == emittedEntry: // format 1 has these, and they say nothing of windows
	case k.reading != nil:
		k.reading.load(&k.arena, kind, r)
	default:
		k.readFormat1(r)
	}
}

func (k *windowKeeper) restoredWindow(number int64) *trackedTable {
	if k.open[number] == nil {
		k.open[number] = k.saved.newTrackedTable()
	}
	return k.open[number]
}

// readFormat1 restores a group whose key has its window's start as its prefix.
func (k *windowKeeper) readFormat1(r *varint.Reader) {
	k.arena.Reset()
	start, key := keys.CutPrefix(record.ReadValue(r))
	number := start / int64(k.windows.Slide)
	g := k.restoredWindow(number)
	g.readStates(r, g.keys.AddOne(&k.arena, keys.WithPrefix(&k.arena, number, key)))
	k.layoutSaved = false // so that a snapshot replaces these entries
}

func (k *windowKeeper) loaded() {
	k.localDays = k.windows.Zone != nil
	for number, note := range k.stored.notes {
		k.storedEnds.Add(k.windows.Span(number).End, number)
		if note == someFresh {
			k.restoredWindow(number)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(k.open)) {
		g := k.open[number]
		k.compiled.adopt(g.groupTable, k.saved)
		k.bytes += g.size()
		k.schedule.Add(number)
	}
}

func (k *windowKeeper) size() int { return k.bytes }
