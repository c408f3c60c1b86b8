package spill

import (
	"bytes"
	"math/bits"
)

// A contestant is a cursor in a tournament, with its entry's place as one unsigned number.
type contestant struct {
	high, low uint64
	cursor    int
}

// A tournament is a tree of losers, which finds the least entry of some cursors with one
// comparison for each level.
type tournament struct {
	cursors []cursor
	losers  []contestant
}

// mergeRuns visits the entries of some runs from one place up to and including another. They come
// by place, then by key, and then in the order of the runs.
func mergeRuns(runs []*run, from, to Place, readBytes int64, visit func(*entry) error) error {
	var t tournament
	for _, r := range runs {
		if r.entries == 0 || r.last.Before(from) || to.Before(r.blocks[0].first) {
			continue
		}
		c := cursor{run: r, readBytes: readBytes}
		if err := c.seek(from); err != nil {
			return err
		}
		t.cursors = append(t.cursors, c)
	}
	if len(t.cursors) == 0 {
		return nil
	}
	t.losers = make([]contestant, len(t.cursors))
	for winner := t.play(1).cursor; ; winner = t.replay(winner) {
		c := &t.cursors[winner]
		if c.ended || to.Before(c.Place) {
			return nil
		}
		if err := visit(&c.entry); err != nil {
			return err
		}
		if err := c.next(); err != nil {
			return err
		}
	}
}

func (t *tournament) contestant(i int) contestant {
	c := &t.cursors[i]
	if c.ended {
		c.Place = lastPlace
	}
	return contestant{uint64(c.Section) ^ 1<<63, c.Rank, i}
}

// play fills the tree below a node, and returns the winner there.
func (t *tournament) play(node int) contestant {
	if node >= len(t.cursors) {
		return t.contestant(node - len(t.cursors))
	}
	winner := t.play(2 * node)
	t.losers[node] = t.play(2*node + 1)
	return t.climb(winner, node, node)
}

// replay returns the winner after the last one has moved on.
func (t *tournament) replay(cursor int) int {
	return t.climb(t.contestant(cursor), (cursor+len(t.cursors))/2, 1).cursor
}

// climb has a contestant play from one node up to another, and returns the winner. It swaps with a
// mask, because the processor could not predict a branch.
func (t *tournament) climb(c contestant, node, top int) contestant {
	for ; node >= top; node /= 2 {
		other := &t.losers[node]
		low, borrow := bits.Sub64(other.low, c.low, 0)
		high, loses := bits.Sub64(other.high, c.high, borrow)
		if low|high == 0 && t.breaksTie(other.cursor, c.cursor) {
			loses = 1
		}
		swap := contestant{(other.high ^ c.high) & -loses, (other.low ^ c.low) & -loses, (other.cursor ^ c.cursor) & -int(loses)}
		other.high, other.low, other.cursor = other.high^swap.high, other.low^swap.low, other.cursor^swap.cursor
		c = contestant{c.high ^ swap.high, c.low ^ swap.low, c.cursor ^ swap.cursor}
	}
	return c
}

// breaksTie reports whether cursor i comes before cursor j, which is at the same place.
func (t *tournament) breaksTie(i, j int) bool {
	x, y := &t.cursors[i], &t.cursors[j]
	if x.ended || y.ended {
		return !x.ended
	}
	sign := bytes.Compare(x.key(), y.key())
	return sign < 0 || sign == 0 && i < j
}
