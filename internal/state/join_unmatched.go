package state

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/unchecked"
)

// An outer join saves no mark of which entries have matched. When a left entry falls due, it
// searches for a match again.

// due reports whether event time has passed all the matches of a left entry with time t.
func (j *Join) due(t int64) bool { return t+int64(j.To) < j.state.Decided }

// Overturns returns the left entries that a right one matches although they were reported
// as unmatched. Call it before that entry is added.
func (j *Join) Overturns(ctx context.Context, e Entry) (overturned []Entry, err error) {
	if !j.MayOverturn(e) {
		return nil, nil
	}
	p := j.newProbe(Right, []Entry{e})
	err = j.eachMatch(ctx, &p, e, func(x *keyIndex, id uint32) (more bool) {
		r := x.reader(id)
		if left, round := readEntry(&r); round < j.state.Round && j.due(left.Time) {
			overturned = append(overturned, left)
		}
		return true
	})
	if err != nil {
		return nil, j.cache.inStep(err)
	}
	return j.unmatched(ctx, overturned)
}

// TooLate returns the cause for rejecting a right entry that Overturns others.
func TooLate(e Entry) error {
	return option.Errorf("%w: its time is %s, and it matches a record that was already written as unmatched; allow for it with --lateness", ErrLate, shown(e.Time))
}

// MayOverturn is a quick test that is true if Overturns may find anything.
func (j *Join) MayOverturn(e Entry) bool { return j.Outer && e.Time < j.state.Decided }

// unmatched removes the left entries that have a match from the slice.
func (j *Join) unmatched(ctx context.Context, entries []Entry) ([]Entry, error) {
	probe, err := j.Probe(ctx, Left, entries)
	if err != nil {
		return nil, err
	}
	matches, _ := probe.Any(nil, 0)
	kept := entries[:0]
	for i, e := range entries {
		if len(matches) > 0 && int(matches[0].Entry) == i {
			matches = matches[1:]
		} else {
			kept = append(kept, e)
		}
	}
	return kept, nil
}

// decide ends a round: it reports the left entries for which no match can come in time.
func (j *Join) decide(ctx context.Context, drained bool, report func([]Entry) error) error {
	s, to := &j.state, int64(j.To)
	if s.Newest == Never {
		return nil
	}
	until := s.Decided
	if j.Timed {
		until = max(until, j.clock.Watermark())
	}
	if drained {
		until = max(until, s.Newest+to+1)
	}
	var due []*bucket
	for id, b := range j.cache.buckets {
		first, last := id.number<<s.Shift, (id.number+1)<<s.Shift-1
		if id.side == Left && (until > s.Decided && last+to >= s.Decided && first+to < until || slices.Contains(s.Late, id.number)) {
			due = append(due, b)
		}
	}
	slices.SortFunc(due, func(a, b *bucket) int { return a.compare(b.bucketID) })
	for _, b := range due {
		if err := j.decideBucket(ctx, b, until, report); err != nil {
			return err
		}
	}
	if until > s.Decided || len(s.Late) > 0 {
		s.Round, s.Decided, s.Late = s.Round+1, until, nil
	}
	if j.Timed && !j.due(s.Newest) {
		j.clock.WakeFor(j.nextDue())
	}
	return nil
}

// decideEntries is how many entries are decided at once.
const decideEntries = 1 << 14

// decideBucket reports the unmatched entries of a left bucket that fall due before a time. It reads
// a page at a time, and remembers the entries that must wait unless they are too many.
func (j *Join) decideBucket(ctx context.Context, b *bucket, until int64, report func([]Entry) error) error {
	var waiting []Entry
	waitingSize, room := 0, j.cache.room()/4
	// decide takes entries that are yet to be searched for, or else that have waited.
	decide := func(entries []Entry, waited bool) (err error) {
		for some := range slices.Chunk(entries, decideEntries) {
			if !waited {
				if some, err = j.unmatched(ctx, some); err != nil {
					return err
				}
			}
			var due []Entry
			for _, e := range some {
				if e.Time+int64(j.To) < until {
					due = append(due, e)
				} else if waitingSize += len(e.Key) + len(e.Data) + unchecked.SizeOf[Entry](); waitingSize <= room {
					if !waited { // so that it does not keep its page in memory
						e.Key, e.Data = strings.Clone(e.Key), strings.Clone(e.Data)
					}
					waiting = append(waiting, e)
				}
			}
			if waited {
				due, err = j.unmatched(ctx, due)
			}
			if err == nil && len(due) > 0 {
				err = report(due)
			}
			if err := cmp.Or(err, j.EndBatch()); err != nil {
				return err
			}
		}
		return nil
	}
	scanned := b.scanned
	if err := decide(b.waiting, true); err != nil {
		return err
	}
	for scanned != b.end() {
		if int(scanned.offset) == b.pages[scanned.page].size {
			scanned = cursor{page: scanned.page + 1}
		}
		undecided, err := j.readUndecided(ctx, b, &scanned)
		if err != nil {
			return j.cache.inStep(err)
		}
		if err := decide(undecided, false); err != nil {
			return err
		}
	}
	if waitingSize > room {
		waiting, waitingSize, scanned = nil, 0, cursor{}
	}
	j.cache.grown(b, waitingSize-b.waitingSize)
	b.waiting, b.waitingSize, b.scanned, b.lastUse = waiting, waitingSize, scanned, j.cache.use()
	return nil
}

// readUndecided reads from a cursor to the end of its page.
func (j *Join) readUndecided(ctx context.Context, b *bucket, at *cursor) (undecided []Entry, err error) {
	data, err := j.cache.read(ctx, b, int(at.page))
	if err != nil {
		return nil, err
	}
	err = at.readOn(data, func(_ cursor, e Entry, round uint64) {
		if round == j.state.Round || !j.due(e.Time) {
			undecided = append(undecided, e)
		}
	})
	return undecided, err
}

// nextDue returns a time that the watermark must reach before another left entry can be
// decided. It is exact only for the buckets that have been scanned to their end.
func (j *Join) nextDue() int64 {
	s, to := &j.state, int64(j.To)
	next := s.Newest
	for _, b := range j.cache.buckets {
		if b.side != Left || j.due((b.number+1)<<s.Shift-1) {
			continue
		}
		if b.scanned != b.end() {
			next = min(next, b.number<<s.Shift)
		}
		for _, e := range b.waiting {
			next = min(next, e.Time)
		}
	}
	// The pause bounds the barriers that an idle pipeline has on this account.
	const pause = 100 * time.Millisecond
	return min(max(next+to+1, minus(s.Decided, -pause)), s.Newest+to+1)
}
