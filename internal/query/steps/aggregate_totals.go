package steps

import (
	"context"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
)

// A totalsKeeper holds the groups of an aggregation without windows. Once they have outgrown memory
// they are in the store for good, and all has only those that have got records since the last barrier.
type totalsKeeper struct {
	*aggregator
	all *trackedTable
	// emitted lists the groups that this barrier has emitted.
	emitted []uint32
	// restated is what the step before it has restated, if it computes its groups from that.
	restated *restated
	// emptied says that this barrier has moved the groups to the store.
	emptied bool
}

func newTotalsKeeper(a *aggregator) *totalsKeeper {
	k := &totalsKeeper{aggregator: a, restated: restatedBy(a.stage, a.compiled.Intake.Restated)}
	a.stage.OnRecovered(func(context.Context) error {
		k.all = a.saved.newTrackedTable()
		return nil
	})
	return k
}

func (k *totalsKeeper) flush(barrier *flow.Barrier, added []newGroups, out *resultWriter) error {
	p, revising := k.stage.Pipeline(), k.compiled.Revising
	if k.emitsOnce() {
		return k.emitOnce(barrier, added, out)
	}
	// A later step that takes results back must see each version, so they cannot wait.
	eager := p.Endless() || revising.Retracts
	const largeGroup = 1 << 20
	// A few large groups would have to come back whole at each barrier.
	large := k.size() > largeGroup*max(k.all.keys.Len(), 1)
	if k.stored.has(0) || (k.account() || k.overflow.used.Load()) && !large && k.all.width > 0 {
		return k.flushStored(barrier, added, eager, out)
	}
	known := k.all.entries()
	err := k.eachAdded(added, func(added []newGroups) error {
		k.collect(added, eager)
		if large || k.all.width == 0 {
			return checkFits(k.stage, k.size())
		}
		return nil
	})
	if err != nil {
		return err
	}
	if barrier.Drained {
		k.addOnlyGroup()
	}
	k.journal.liveBytes = 0
	if grown := k.all.entries() - known; 2*grown > len(k.all.touched) { // then most of what is saved replaces nothing
		k.journal.liveBytes = k.all.groupTable.size() / 3
	}
	replaced := k.all.markDue()
	if !eager && !barrier.Drained || !k.reviser.ready(barrier, len(k.all.due) > 0) {
		return nil
	}
	k.emitted = k.all.takeDue()
	changes := out.number(k.all, k.emitted, replaced)
	out.afterSave = func() error { return k.reviser.restateAll(func() error { return out.write(k.all, changes) }) }
	return nil
}

// flushStored is flush for groups that are in the store, or are to go there.
func (k *totalsKeeper) flushStored(barrier *flow.Barrier, added []newGroups, eager bool, out *resultWriter) error {
	if !k.stored.has(0) {
		k.emptied = true
		g := k.take()
		if err := k.stored.add(0, g, g.isDue); err != nil {
			return err
		}
	}
	err := k.eachAdded(added, func(added []newGroups) error {
		k.collect(added, false)
		switch {
		case !k.account():
			return nil
		case eager && k.compiled.Revising.Restates == nil:
			// Once they were in the store, only a scan of all groups would find them.
			return k.stored.emit(emission{compare: true, keep: true}, k.take(), out)
		}
		return k.stored.add(0, k.take(), always)
	})
	if err != nil {
		return err
	}
	k.releaseWorkers()
	g := k.take()
	if !eager && !barrier.Drained || !k.reviser.ready(barrier, g.keys.Len() > 0 || k.stored.notes[0] == someFresh) {
		return k.stored.add(0, g, always)
	}
	return k.reviser.restateAll(func() error { return k.stored.emit(emission{compare: eager, keep: true}, g, out) })
}

// take returns the groups that are in memory, and leaves none.
func (k *totalsKeeper) take() *trackedTable {
	g := k.all
	k.all = k.compiled.newTrackedTable()
	return g
}

// emitOnce emits groups that are complete, and keeps none.
func (k *totalsKeeper) emitOnce(barrier *flow.Barrier, added []newGroups, out *resultWriter) error {
	k.all = k.compiled.newTrackedTable()
	if k.overflow.used.Swap(false) {
		return k.emitOverflow(out)
	}
	if len(added) > 0 {
		return k.emitInPlace(added, out.addAll)
	}
	if barrier.Drained || k.restated.all {
		k.addOnlyGroup()
	}
	only := k.take()
	return out.add(groupResults{resultRows: out.rows(only.groupTable, sequence(only.keys.Len()))})
}

// addOnlyGroup sees that there is a group if there are no keys, so that the count of no records is 0.
func (k *totalsKeeper) addOnlyGroup() {
	if k.all.width == 0 && k.all.keys.Len() == 0 {
		ids, _ := k.all.keys.Add(&k.arena, keys.Join(&k.arena, nil, 1))
		k.all.grow()
		k.all.touch(ids, false)
	}
}

// collect merges the workers' groups into k.all.
func (k *totalsKeeper) collect(added []newGroups, compare bool) {
	most, total := 0, 0
	for _, d := range added {
		most, total = max(most, int(d.to)), total+int(d.to-d.from)
	}
	k.all.reserve(min(total, 2*most)) // growing step by step would copy millions of groups repeatedly
	m := k.all.merger(&k.arena, compare)
	for _, d := range added {
		for id := d.from; id < d.to; id++ {
			m.add(d.table, id, d.table.keys.Key(id))
		}
		m.flush()
	}
}

func (k *totalsKeeper) wantsSnapshot() bool { return k.emptied }

func (k *totalsKeeper) write(whole bool) {
	k.all.save(k.journal, whole)
	if len(k.emitted) == 0 {
		return
	}
	for _, id := range k.emitted {
		if !whole && !k.all.marks[id].touched && k.all.timesWritten(id) > 0 {
			k.journal.add(func(dst []byte) []byte { return k.all.appendTimesWritten(dst, id) })
		}
	}
	k.journal.add(func(dst []byte) []byte { return append(dst, emittedEntry) })
}

func (k *totalsKeeper) endBarrier() {
	k.all.clearTouched()
	k.emitted, k.emptied = nil, false
}

func (k *totalsKeeper) read(kind uint64, r *varint.Reader) {
	if kind == emittedEntry {
		k.all.takeDue()
	} else {
		k.all.load(&k.arena, kind, r)
	}
}

func (k *totalsKeeper) loaded()   { k.compiled.adopt(k.all.groupTable, k.saved) }
func (k *totalsKeeper) size() int { return k.all.size() }
