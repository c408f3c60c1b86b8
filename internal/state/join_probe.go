package state

import (
	"context"
	"slices"
)

// A Probe finds the matches of a batch among the entries that the other side had when it was
// made. Any worker may use it while the Join goes on, so each pair is found exactly once: by
// the batch that came second.
type Probe struct {
	entries  []Entry
	from, to int64 // what to add to an entry's time for the first and last of its matches
	shift    int
	views    map[int64][]view // by the bucket's number, with the newer entries first
	cold     map[*bucket]coldIndex
	fetched  byte // keeps the compiler from dropping a prefetch
}

// A view is the entries of an index that have ids below a limit.
type view struct {
	*keyIndex
	limit uint32
}

// A Match is the Data of an entry that matches the batch's Entry with this index.
type Match struct {
	Entry uint32
	Data  string
}

// Probe prepares the search for the matches of a side's entries, which it does not copy.
func (j *Join) Probe(ctx context.Context, side Side, entries []Entry) (Probe, error) {
	p := j.newProbe(side, entries)
	for start := 0; start < len(entries) && len(j.cache.buckets) > 0; {
		first, last, end := p.run(start)
		start = end
		for number := first; number <= last; number++ {
			b := j.cache.buckets[bucketID{1 - side, number}]
			if _, known := p.views[number]; b == nil || known {
				continue
			}
			if err := j.addViews(ctx, &p, b); err != nil {
				return p, j.cache.inStep(err)
			}
		}
	}
	return p, nil
}

func (j *Join) newProbe(side Side, entries []Entry) Probe {
	p := Probe{entries: entries, shift: j.state.Shift}
	p.from, p.to = j.reach(side, 0)
	return p
}

func (j *Join) addViews(ctx context.Context, p *Probe, b *bucket) error {
	var cold *keyIndex
	recent, err := j.cache.indexOf(ctx, b)
	if err == nil && b.cold > 0 {
		cold, err = j.coldIndex(p, b)
	}
	var views []view
	for _, x := range [...]*keyIndex{recent, cold} {
		if x != nil {
			views = append(views, view{x, uint32(len(x.links))})
		}
	}
	if p.views == nil {
		p.views = map[int64][]view{}
	}
	p.views[b.number] = views
	return err
}

// A coldIndex has what a probe may need of the first pages of a bucket.
type coldIndex struct {
	*keyIndex
	pages int
}

// coldIndex returns an index of the cold entries of a bucket that a probe may match, or nil.
func (j *Join) coldIndex(p *Probe, b *bucket) (*keyIndex, error) {
	if fetched := p.cold[b]; fetched.pages == b.cold {
		return fetched.keyIndex, nil
	}
	keys := map[string]struct{}{}
	for _, e := range p.entries {
		if (e.Time+p.from)>>p.shift <= b.number && b.number <= (e.Time+p.to)>>p.shift {
			keys[e.Key] = struct{}{}
		}
	}
	x, err := j.cache.fetch(b, keys)
	if p.cold == nil {
		p.cold = map[*bucket]coldIndex{}
	}
	p.cold[b] = coldIndex{x, b.cold}
	return x, err
}

// run returns the buckets that an entry's matches are in, and the end of the entries from it
// on for which those are the same.
func (p *Probe) run(start int) (first, last int64, end int) {
	t := p.entries[start].Time
	first, last = (t+p.from)>>p.shift, (t+p.to)>>p.shift
	for end = start + 1; end < len(p.entries); end++ {
		if t := p.entries[end].Time; (t+p.from)>>p.shift != first || (t+p.to)>>p.shift != last {
			break
		}
	}
	return first, last, end
}

// batchMatches is about the most matches that All returns at once.
const batchMatches = 1 << 14

// All appends the matches of the entries from start on, in order. It stops early if they
// are many, and returns the first entry that it has not searched for.
func (p *Probe) All(matches []Match, start int) (_ []Match, end int) {
	return p.search(matches, start, false)
}

// Any is like All, but appends at most one match for an entry, without Data, and never stops early.
func (p *Probe) Any(matches []Match, start int) (_ []Match, end int) {
	return p.search(matches, start, true)
}

func (p *Probe) search(matches []Match, start int, one bool) ([]Match, int) {
	if p.views == nil {
		return matches, len(p.entries)
	}
	var room [prefetchBatch]uint32
	wanted := func() bool { return one || len(matches) < batchMatches }
	for start < len(p.entries) && wanted() {
		first, last, end := p.run(start)
		views := make([]view, 0, 4)
		for number := last; number >= first; number-- {
			for _, v := range p.views[number] {
				v.mu.RLock()
				views = append(views, v)
			}
		}
		for start < end && wanted() {
			hashes := room[:min(end-start, len(room))]
			for i := range hashes {
				hashes[i] = hashOf(p.entries[start+i].Key)
			}
			for _, v := range views {
				p.fetched += v.prefetch(hashes)
			}
			for ; len(hashes) > 0 && wanted(); hashes, start = hashes[1:], start+1 {
				matches = p.searchOne(matches, views, uint32(start), hashes[0], one)
			}
		}
		for _, v := range views {
			v.mu.RUnlock()
		}
	}
	return matches, start
}

func (p *Probe) searchOne(matches []Match, newestFirst []view, i, hash uint32, one bool) []Match {
	e, before := &p.entries[i], len(matches)
	first, last := e.Time+p.from, e.Time+p.to
	for _, v := range newestFirst {
		for id := v.next(v.find(e.Key, hash).newest, first, last); id != 0; id = v.next(v.links[id].previous, first, last) {
			switch {
			case id >= v.limit:
			case one:
				return append(matches, Match{Entry: i})
			default:
				matches = append(matches, Match{i, v.data(id)})
			}
		}
	}
	slices.Reverse(matches[before:])
	return matches
}
