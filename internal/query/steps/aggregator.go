package steps

import (
	"context"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/internal/state/spill"
)

// An aggregator is the state of an Aggregate step. Between barriers each worker aggregates
// into its own tables. At a barrier the aggregator hands those to its keeper, which merges
// them and emits the groups that are due. Then it saves what changed.
type aggregator struct {
	compiled *compiledAggregation
	stage    *flow.Stage
	clock    paneClock // nil without windows
	// localDays says that the windows are the days of a time zone.
	localDays bool
	// screen, unless nil, rejects rows before they are added.
	screen  func(*workspace, *record.Block, []input) error
	workers []*aggregateWorker
	round   uint64 // counts barriers, from 1

	keeper     keeper
	format     string // the format of the input, which is the default for output
	inputTypes commonTypes
	reviser    *reviser
	arena      record.Arena

	// memory is that of the keeper, and partialMemory that of the workers.
	memory, partialMemory spill.Account
	overflow              overflow
	stored                *groupStore
	// spilled says that the keeper had groups in stored at the last barrier.
	spilled bool

	journal *journal
	// saved is the aggregation that wrote the journal. layoutSaved says that it is this one.
	saved       *compiledAggregation
	layoutSaved bool
}

// A paneClock is what workers need of the clock of windows or sessions.
type paneClock interface {
	Admit(t int64) error
	Pane(t int64) (number int64, times state.Span)
	Observe(times []int64)
}

// A keeper holds an aggregator's groups from one barrier to the next: running totals, windows
// or sessions.
type keeper interface {
	// flush takes the workers' groups, and emits those that are due.
	flush(barrier *flow.Barrier, added []newGroups, out *resultWriter) error
	// wantsSnapshot reports whether the journal must start anew.
	wantsSnapshot() bool
	// write adds journal entries for what has changed, or for everything if whole is set.
	write(whole bool)
	// endBarrier forgets what has changed.
	endBarrier()
	// read restores a journal entry, and loaded is called after the last.
	read(kind uint64, r *varint.Reader)
	loaded()
	size() int
}

// The first byte of an entry in an aggregator's journal.
const (
	groupEntry    = iota // a group that is not due; in format 1, also that of a window
	dueGroupEntry        // a group that is yet to be emitted
	emittedEntry         // all groups in earlier entries have been emitted
	formatEntry          // the format of the input
	windowEntry          // the number of the window that the following groups are in
	closedEntry          // the number of a window, or of a session's group, that has been written
	writtenEntry         // a group's id, and how often it has been written
)

func newAggregator(p *compiledAggregation, stage *flow.Stage) *aggregator {
	a := &aggregator{compiled: p, saved: p, stage: stage, round: 1, reviser: newReviser(p.Revising, stage)}
	a.memory.Stage, a.partialMemory.Stage, a.overflow.ordered = stage, stage, spill.NewSorter(stage)
	stage.OnRecovered(a.loadLayout)
	a.stored = newGroupStore(a)
	switch {
	case p.Session > 0:
		a.keeper = newSessionKeeper(a)
	case p.windowed():
		a.keeper = newWindowKeeper(a)
	default:
		a.keeper, a.overflow.final = newTotalsKeeper(a), newFinalOverflow(a)
	}
	a.journal = newJournal(stage, a.read, func() error {
		a.keeper.loaded()
		a.account()
		return nil
	})
	return a
}

// account declares the keeper's memory, and reports whether its groups should go to disk.
func (a *aggregator) account() (crowded bool) {
	a.memory.Set(a.keeper.size())
	return a.memory.Crowded()
}

// emitsOnce reports whether totals are complete at a barrier, and need not be kept.
func (a *aggregator) emitsOnce() bool {
	return a.stage.Pipeline().Atomic() || a.compiled.Intake.Restated != nil
}

func (a *aggregator) step(_ context.Context, in *flow.Batch[none], emit func(flow.Batch[groupResults]) error) error {
	if in.Barrier == nil {
		return nil
	}
	if err := a.completeOverflow(); err != nil {
		return err
	}
	format := a.format
	added := a.takeNewGroups()
	out := &resultWriter{aggregator: a, emit: emit}
	a.reviser.begin()
	if err := a.keeper.flush(in.Barrier, added, out); err != nil {
		return err
	}
	a.releaseWorkers()
	a.journal.save(!a.layoutSaved || a.keeper.wantsSnapshot(), func(whole bool) {
		a.keeper.write(whole)
		if whole || a.format != format {
			a.journal.add(func(dst []byte) []byte { return varint.AppendSized(append(dst, formatEntry), a.format) })
		}
		if !a.layoutSaved {
			a.stage.Put(LayoutKey, []byte(a.compiled.layout()))
			a.layoutSaved = true
		}
	})
	if err := out.finish(in.Barrier); err != nil {
		return err
	}
	a.keeper.endBarrier()
	a.account()
	return a.stored.checkpoint(in.Barrier)
}

func (a *aggregator) read(r *varint.Reader) {
	if kind := r.Uint(); kind == formatEntry {
		a.format = strings.Clone(r.Text())
	} else {
		a.keeper.read(kind, r)
	}
}

// takeNewGroups takes the partial results from the workers. It returns their groups in the
// order of each group's first record.
func (a *aggregator) takeNewGroups() (added []newGroups) {
	var formatPosition aggregate.Position
	for _, s := range a.workers {
		for _, p := range s.partials {
			added = append(added, p.added...)
			if s.subtracts {
				p.negate()
			}
		}
		if s.format != "" && (a.format == "" || s.formatPosition.Compare(formatPosition) < 0) {
			a.format, formatPosition = s.format, s.formatPosition
		}
		s.partials, s.format = nil, ""
	}
	a.round++
	slices.SortFunc(added, func(x, y newGroups) int { return x.position.Compare(y.position) })
	return added
}

func (g *groupTable) negate() {
	for _, states := range g.states {
		states.(aggregate.Reversible).Negate()
	}
}

func (a *aggregator) releaseWorkers() {
	for _, s := range a.workers {
		s.release()
	}
}

// A merger merges groups into a table. It buffers them, because hash lookups are faster in
// batches.
type merger struct {
	into  *groupTable
	arena *record.Arena
	// beforeChange, unless nil, is called with the groups that are about to change.
	beforeChange func(ids []uint32)

	from     *groupTable
	keys     []record.Value
	otherIDs []uint32
}

// add queues group id of from, to be merged into the group with the given key.
func (m *merger) add(from *groupTable, id uint32, key record.Value) {
	m.makeRoom(from)
	m.keys, m.otherIDs = append(m.keys, key), append(m.otherIDs, id)
}

// addUnder is add for a group whose key has a prefix, which number replaces.
func (m *merger) addUnder(from *groupTable, id uint32, number int64) {
	m.makeRoom(from)
	key := from.keys.Key(id)
	if prefix, rest := keys.CutPrefix(key); prefix != number {
		key = keys.WithPrefix(m.arena, number, rest)
	}
	m.keys, m.otherIDs = append(m.keys, key), append(m.otherIDs, id)
}

func (m *merger) makeRoom(from *groupTable) {
	if from != m.from || len(m.keys) == blockRows {
		m.flush()
		m.from = from
	}
}

func (m *merger) flush() {
	if len(m.keys) == 0 {
		return
	}
	ids := m.into.addKeys(m.arena, m.keys, m.from, m.otherIDs)
	if m.beforeChange != nil {
		m.beforeChange(ids)
	}
	m.into.merge(ids, m.from, m.otherIDs)
	m.keys, m.otherIDs = m.keys[:0], m.otherIDs[:0]
	m.arena.Reset()
}
