package steps

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/internal/state/spill"
)

// Open sessions that have outgrown memory are section 0 of a groupStore, whose note is the earliest
// of their ends. The value of a key is its groups. Each is its span, and then a part whose ordinal
// is the epoch of the run that wrote it, since its positions mean nothing to another run.
//
// While the store has any, it gets all sessions at each barrier. A sweep reads them all to find
// those that are due, so sweeps are paced by their cost.

// sessionBytes is about what a session takes in memory, apart from its states.
const sessionBytes = 256

// A storedFragment is a group as the store has it.
type storedFragment struct {
	state.Span
	part
	encoded []byte
}

func readFragment(r *varint.Reader) storedFragment {
	all := r.Rest
	start := r.Int()
	f := storedFragment{Span: state.Span{Start: start, End: start + r.Int()}, part: readPart(r)}
	f.encoded = all[:len(all)-len(r.Rest)]
	return f
}

// spill moves the open sessions to the store.
func (k *sessionKeeper) spill() error {
	s, epoch := k.stored, k.stage.Pipeline().Store().Owner().Epoch
	earliest, ok := s.notes[0]
	if !ok {
		earliest = math.MaxInt64
	}
	var value []byte
	for key, list := range k.open {
		value = value[:0]
		for _, session := range list {
			earliest = min(earliest, session.End)
			for _, id := range session.groups {
				span := k.spanOf(k.groups.groupTable, id)
				s.scratch = k.groups.appendPositions(k.groups.appendStates(s.scratch[:0], id, true), id)
				value = binary.AppendVarint(binary.AppendVarint(value, span.Start), span.End-span.Start)
				value = s.appendPart(value, part{ordinal: epoch, times: k.groups.timesWritten(id), states: s.scratch})
			}
		}
		if len(value) > 0 {
			s.table.Append(0, keys.Bytes(k.keys.Key(uint32(key))), value)
		}
	}
	s.setNote(0, earliest)
	k.forget()
	return s.table.Err()
}

// forget empties the keeper's memory.
func (k *sessionKeeper) forget() {
	k.groups, k.keys, k.open, k.closed, k.savedClosed, k.rebuilt = k.compiled.newTrackedTable(), keys.Table{}, nil, nil, 0, true
	k.newSchedule()
	k.account()
}

// sweep writes the stored sessions that are due. If few are left, they return to memory.
func (k *sessionKeeper) sweep(barrier *flow.Barrier, out *resultWriter) error {
	const pace = 4
	if err := k.spill(); err != nil {
		return err
	}
	s, until, start := k.stored, k.sessions.Watermark(), time.Now()
	switch {
	case barrier.Drained:
		until = math.MaxInt64
	case s.notes[0] > until:
		k.sessions.WakeFor(min(s.notes[0], math.MaxInt64/2))
		return nil
	case !barrier.Last && start.Before(k.sweepAt):
		k.stage.CheckpointBy(k.sweepAt)
		return nil
	}
	left, err := k.sortDue(until)
	if err != nil {
		return err
	}
	err = eachChunk(s.sorter, func(c *chunk) error {
		defer k.forget()
		return k.close(k.restore(c), out)
	})
	if err != nil {
		return err
	}
	k.sweepAt = time.Now().Add(pace * time.Since(start))
	if left > 0 {
		k.sessions.WakeFor(s.notes[0])
	}
	if left > k.memory.Room()/4 {
		return nil
	}
	return k.restoreAll(left)
}

// sortDue moves the sessions that end by some time to the sorter. It returns about how much memory
// the others would take.
func (k *sessionKeeper) sortDue(until int64) (left int, err error) {
	s, earliest := k.stored, int64(math.MaxInt64)
	if err := s.table.Flush(); err != nil {
		return 0, err
	}
	var fragments []storedFragment
	var open, due []byte
	err = s.table.Scan(0, 0, func(_ int64, key, value []byte) error {
		if err := k.checkGroupFits(value); err != nil {
			return err
		}
		fragments, open = fragments[:0], open[:0]
		for r := (varint.Reader{Rest: value}); len(r.Rest) > 0; {
			fragments = append(fragments, readFragment(&r))
		}
		for _, span := range sessionsOf(fragments, &k.sessionSpans) {
			due = due[:0]
			into := &due
			if span.End > until {
				into, earliest, left = &open, min(earliest, span.End), left+sessionBytes
			}
			for _, i := range span.fragments {
				*into = append(*into, fragments[i].encoded...)
			}
			if len(due) > 0 {
				s.sorter.Add(spill.Place{Section: span.End, Rank: uint64(span.Start) ^ 1<<63}, key, due)
			}
		}
		left += 2 * len(open)
		switch {
		case len(open) == len(value) || until == math.MaxInt64: // then the table is cleared
		case len(open) == 0:
			s.table.Delete(0, key)
		default:
			s.table.Put(0, key, open)
		}
		return cmp.Or(s.sorter.Err(), s.table.Err())
	})
	s.setNote(0, earliest)
	return left, err
}

// A storedSession is the span of some fragments that overlap, and their indexes in ascending order.
type storedSession struct {
	state.Span
	fragments []int
}

// sessionSpans is the memory that sessionsOf works in.
type sessionSpans struct {
	order    []int
	sessions []storedSession
}

func sessionsOf(fragments []storedFragment, room *sessionSpans) []storedSession {
	order, sessions := room.order[:0], room.sessions[:0]
	for i := range fragments {
		order = append(order, i)
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Compare(fragments[i].Start, fragments[j].Start) })
	for from, to := 0, 0; from < len(order); from = to {
		span := fragments[order[from]].Span
		for ; to < len(order) && fragments[order[to]].Start < span.End; to++ {
			span = span.Union(fragments[order[to]].Span)
		}
		slices.Sort(order[from:to])
		sessions = append(sessions, storedSession{span, order[from:to]})
	}
	room.order, room.sessions = order, sessions
	return sessions
}

// restore brings stored groups into memory. It returns the session of each value's last group.
func (k *sessionKeeper) restore(c *chunk) (sessions []*session) {
	decoder, epoch := k.stored.newDecoder(), k.stage.Pipeline().Store().Owner().Epoch
	for in := (varint.Reader{Rest: c.data}); len(in.Rest) > 0; {
		key, value := keys.FromBytes(in.Bytes()), varint.Reader{Rest: in.Bytes()}
		var last *session
		for len(value.Rest) > 0 {
			f, id := readFragment(&value), uint32(k.groups.keys.Len())
			table, there, positions := decoder.add(f.part, id)
			if f.ordinal == epoch {
				table.decodePositions(&positions, there)
			}
			k.addGroup(key, table.typesOf(there))
			k.groups.setWritten(id, f.times)
			last = k.joinKey(key, f.Span)
			last.groups = append(last.groups, id)
		}
		slices.Sort(last.groups)
		sessions = append(sessions, last)
	}
	decoder.mergeInto(k.groups.groupTable)
	return sessions
}

// restoreAll moves the sessions that are left from the store to memory.
func (k *sessionKeeper) restoreAll(left int) error {
	s := k.stored
	defer s.table.Clear()
	s.deleteNote(0)
	if err := s.table.Flush(); err != nil || left == 0 {
		return err
	}
	var all chunk
	err := s.table.Scan(0, 0, func(_ int64, key, value []byte) error {
		all.data = varint.AppendSized(varint.AppendSized(all.data, key), value)
		return nil
	})
	k.restore(&all)
	return err
}
