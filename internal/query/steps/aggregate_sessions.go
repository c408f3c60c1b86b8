package steps

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
)

// A sessionKeeper holds the open sessions. Workers group by pane, and each of their groups joins
// the sessions of its key that it overlaps. So a session consists of one or more groups of a
// table, in which each key has the group's id as its prefix. They are merged when it is written.
//
// A group that counts as written is a session that a late record has fetched back from the
// archive. It never changes, so that it can be taken back.
type sessionKeeper struct {
	*aggregator
	sessions *state.SessionClock
	written  *writtenSessions
	schedule *state.Schedule[*session]

	groups *trackedTable
	// closed has the groups of written sessions, which stay in the table until it is rebuilt. The
	// journal has the first savedClosed of them.
	closed      []uint32
	savedClosed int
	rebuilt     bool

	keys keys.Table
	open [][]*session // by the id of their key, in order of time

	// sweepAt is the earliest time for the next sweep of the stored sessions.
	sweepAt      time.Time
	sessionSpans sessionSpans
}

type session struct {
	state.Span
	key uint32
	// groups is nil once the session has become part of another.
	groups []uint32
}

func newSessionKeeper(a *aggregator) *sessionKeeper {
	k := &sessionKeeper{aggregator: a}
	k.sessions, _ = state.NewSessionClock(a.stage, a.compiled.Session, a.compiled.Timing) // compile has checked them
	k.newSchedule()
	k.written = newWrittenSessions(k)
	a.clock = k.sessions
	if a.compiled.Timing.RejectLate {
		a.screen = k.written.rejectChanges
	}
	a.stage.OnRecovered(func(context.Context) error {
		k.groups = a.saved.newTrackedTable()
		return nil
	})
	return k
}

func (k *sessionKeeper) newSchedule() {
	k.schedule = state.NewSchedule(k.sessions.Clock, func(s *session) (int64, bool) { return s.End, s.groups != nil })
}

func (k *sessionKeeper) spanOf(g *groupTable, id uint32) state.Span {
	first, last := g.states[k.compiled.firstTime].Result(id), g.states[k.compiled.lastTime].Result(id)
	return k.sessions.Span(first.Micros()*1e3, last.Micros()*1e3)
}

func (k *sessionKeeper) spans(r resultRows, set func(i int, span state.Span)) {
	for i, id := range r.ids {
		set(i, k.spanOf(r.groupTable, id))
	}
}

func (k *sessionKeeper) flush(barrier *flow.Barrier, added []newGroups, out *resultWriter) error {
	if err := k.eachAdded(added, func(added []newGroups) error { return k.collectWithin(added) }); err != nil {
		return err
	}
	// The journal gives groups their ids in the order in which it has them.
	slices.SortFunc(k.groups.touched, func(x, y touchedGroup) int { return cmp.Compare(x.id, y.id) })
	k.releaseWorkers()
	k.sessions.Advance(barrier)
	if err := k.written.begin(); err != nil {
		return err
	}
	closeDue := k.closeDue
	if k.stored.has(0) {
		closeDue = k.sweep
	}
	if err := closeDue(barrier, out); err != nil {
		return err
	}
	return k.written.archive.Checkpoint(barrier, k.sessions.Horizon())
}

func (k *sessionKeeper) closeDue(_ *flow.Barrier, out *resultWriter) error {
	due := k.schedule.TakeDue()
	slices.SortFunc(due, func(x, y *session) int {
		if sign := cmp.Or(cmp.Compare(x.End, y.End), cmp.Compare(x.Start, y.Start)); sign != 0 {
			return sign
		}
		return strings.Compare(k.keys.Key(x.key).Text(), k.keys.Key(y.key).Text())
	})
	for some := range slices.Chunk(due, blockRows) {
		if err := k.close(some, out); err != nil {
			return err
		}
	}
	if len(k.closed) > k.groups.keys.Len()/2 {
		k.rebuild()
	}
	return nil
}

// A fragment is a group that is about to join a session.
type fragment struct {
	state.Span
	table *groupTable
	id    uint32
}

// collectWithin collects as many groups at a time as memory allows, and makes room in between.
func (k *sessionKeeper) collectWithin(added []newGroups) error {
	for len(added) > 0 {
		n := 0
		for room := k.memory.Room() / 2; n < len(added) && room >= 0; n++ {
			room -= int(added[n].to-added[n].from) * sessionBytes
		}
		if err := k.collect(added[:n]); err != nil {
			return err
		}
		if k.account() {
			if err := k.spill(); err != nil {
				return err
			}
		}
		added = added[n:]
	}
	return nil
}

func (k *sessionKeeper) collect(added []newGroups) error {
	var fragments []fragment
	for _, d := range added {
		for id := d.from; id < d.to; id++ {
			fragments = append(fragments, fragment{k.spanOf(d.table, id), d.table, id})
		}
	}
	// In this order, a new session usually goes at the end of its key's list.
	slices.SortFunc(fragments, func(x, y fragment) int { return cmp.Compare(x.Start, y.Start) })
	mergers := mergersByTable{}
	for _, f := range fragments {
		earlier, err := k.written.take(f)
		if err != nil {
			return err
		}
		for _, w := range earlier {
			id := k.newGroup(w.fragment)
			k.groups.setWritten(id, w.times)
			mergers.add(w.table, w.id, id)
			s := k.join(w.fragment)
			s.groups = append(s.groups, id)
		}
		s := k.join(f)
		i := slices.IndexFunc(s.groups, func(id uint32) bool { return k.groups.timesWritten(id) == 0 })
		if i < 0 {
			i, s.groups = len(s.groups), append(s.groups, k.newGroup(f))
		}
		mergers.add(f.table, f.id, s.groups[i])
	}
	k.groups.grow()
	for table, pairs := range mergers {
		k.groups.merge(pairs.into, table, pairs.from)
		k.groups.touch(pairs.into, false)
	}
	return nil
}

// mergersByTable lists, for each table, its groups and those that they are to be merged into.
type mergersByTable map[*groupTable]*struct{ from, into []uint32 }

func (m mergersByTable) add(table *groupTable, from, into uint32) {
	pairs := m[table]
	if pairs == nil {
		pairs = new(struct{ from, into []uint32 })
		m[table] = pairs
	}
	pairs.from, pairs.into = append(pairs.from, from), append(pairs.into, into)
}

// newGroup adds an empty group with the key of a fragment.
func (k *sessionKeeper) newGroup(f fragment) uint32 {
	_, key := keys.CutPrefix(f.table.keys.Key(f.id))
	return k.addGroup(key, f.table.typesOf(f.id))
}

// addGroup adds an empty group.
func (k *sessionKeeper) addGroup(key record.Value, types []keys.Type) uint32 {
	k.arena.Reset()
	id := k.groups.keys.AddOne(&k.arena, keys.WithPrefix(&k.arena, int64(k.groups.keys.Len()), key))
	k.groups.grow()
	copy(k.groups.typesOf(id), types)
	return id
}

// join returns the session that covers a fragment. It makes one, or extends and merges those that
// the fragment overlaps. The caller must see that it has a group.
func (k *sessionKeeper) join(f fragment) *session {
	_, key := keys.CutPrefix(f.table.keys.Key(f.id))
	return k.joinKey(key, f.Span)
}

func (k *sessionKeeper) joinKey(key record.Value, f state.Span) *session {
	id := k.keys.AddOne(&k.arena, key)
	k.open = keys.GrowLen(k.open, k.keys.Len())
	list := k.open[id]
	from := sort.Search(len(list), func(i int) bool { return list[i].End > f.Start })
	to := from
	for to < len(list) && list[to].Start < f.End {
		to++
	}
	if from == to {
		s := &session{Span: f, key: id}
		k.open[id] = slices.Insert(list, from, s)
		k.schedule.Add(s)
		return s
	}
	s := list[from]
	s.Span = s.Union(f)
	for _, other := range list[from+1 : to] {
		s.Span, s.groups, other.groups = s.Union(other.Span), append(s.groups, other.groups...), nil
	}
	k.open[id] = slices.Delete(list, from+1, to)
	return s
}

// close writes sessions, and keeps them for late records.
func (k *sessionKeeper) close(due []*session, out *resultWriter) error {
	final := k.compiled.newTrackedTable()
	m := merger{into: final.groupTable, arena: &k.arena}
	retracted := groupResults{resultRows: out.rows(k.groups.groupTable, nil), marks: marks{retracted: true}}
	for i, s := range due {
		times := uint32(0)
		for _, id := range s.groups {
			m.addUnder(k.groups.groupTable, id, s.Start)
			if earlier := k.groups.timesWritten(id); earlier > 0 {
				retracted.ids, retracted.revisions = append(retracted.ids, id), append(retracted.revisions, earlier-1)
				if k.spanOf(k.groups.groupTable, id).Start == s.Start {
					times = earlier
				}
			}
		}
		final.setWritten(uint32(i), times+1)
		k.closed = append(k.closed, s.groups...)
		k.remove(s)
	}
	m.flush()
	k.reviser.count(len(retracted.ids))
	if err := k.written.add(final); err != nil {
		return err
	}
	if k.compiled.Revising.Retracts {
		// Workers read what is emitted while the table is still merged from and saved, so they get a copy.
		retracted.groupTable, retracted.ids = k.copyOf(retracted.ids), sequence(len(retracted.ids))
		if err := out.add(retracted); err != nil {
			return err
		}
	}
	return out.write(final, revision{current: sequence(len(due))})
}

func (k *sessionKeeper) copyOf(ids []uint32) *groupTable {
	m := merger{into: k.compiled.newGroupTable(), arena: &k.arena}
	for i, id := range ids {
		m.addUnder(k.groups.groupTable, id, int64(i))
	}
	m.flush()
	return m.into
}

func (k *sessionKeeper) remove(s *session) {
	list := k.open[s.key]
	if i := slices.Index(list, s); i == 0 {
		list[0], k.open[s.key] = nil, list[1:]
	} else {
		k.open[s.key] = slices.Delete(list, i, i+1)
	}
}

// rebuild drops the groups and keys that no open session has. Since at least half of the table
// goes, that costs no more than writing those groups did.
func (k *sessionKeeper) rebuild() {
	var kept []uint32
	var table keys.Table
	var open [][]*session
	groups := new(trackedTable)
	for key, list := range k.open {
		if len(list) == 0 {
			continue
		}
		open = append(open, list)
		newKey := table.AddOne(&k.arena, k.keys.Key(uint32(key)))
		for _, s := range list {
			s.key = newKey
			for i, id := range s.groups {
				s.groups[i], kept = uint32(len(kept)), append(kept, id)
				groups.setWritten(s.groups[i], k.groups.timesWritten(id))
			}
		}
	}
	groups.groupTable = k.copyOf(kept)
	k.groups, k.keys, k.open, k.closed, k.savedClosed, k.rebuilt = groups, table, open, nil, 0, true
}

func (k *sessionKeeper) wantsSnapshot() bool { return k.rebuilt }

func (k *sessionKeeper) write(whole bool) {
	k.groups.save(k.journal, whole)
	if whole {
		k.savedClosed = 0
	}
	for _, id := range k.closed[k.savedClosed:] {
		k.journal.add(func(dst []byte) []byte { return binary.AppendUvarint(append(dst, closedEntry), uint64(id)) })
	}
}

func (k *sessionKeeper) endBarrier() {
	k.groups.clearTouched()
	k.savedClosed, k.rebuilt = len(k.closed), false
}

func (k *sessionKeeper) read(kind uint64, r *varint.Reader) {
	if kind != closedEntry {
		k.groups.load(&k.arena, kind, r)
	} else if id := r.Uint(); id < uint64(k.groups.keys.Len()) {
		k.closed = append(k.closed, uint32(id))
	} else {
		r.Fail()
	}
}

func (k *sessionKeeper) loaded() {
	k.compiled.adopt(k.groups.groupTable, k.saved)
	k.savedClosed = len(k.closed)
	isClosed := make([]bool, k.groups.keys.Len())
	for _, id := range k.closed {
		isClosed[id] = true
	}
	for id := range uint32(len(isClosed)) {
		if !isClosed[id] {
			s := k.join(fragment{k.spanOf(k.groups.groupTable, id), k.groups.groupTable, id})
			s.groups = append(s.groups, id)
		}
	}
}

func (k *sessionKeeper) size() int {
	const sessionSize, listSize = 96, 24
	return k.groups.size() + (k.groups.keys.Len()-len(k.closed))*sessionSize + k.keys.Size() + cap(k.open)*listSize
}
