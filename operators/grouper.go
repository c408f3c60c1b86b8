package operators

import (
	"context"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/operators/internal/exact"
)

// A grouper does one worker's part of a fold. It groups a batch by key while the other workers do
// theirs, so that little is left for its turn at the table. It remembers the keys of earlier
// batches with their ids in the table, which spares a lookup there.
type grouper[T any, K comparable, S any] struct {
	fold[T, K, S]

	numbers keyNumbers[K]
	known   []knownKey // by number
	// generation is that of the table for which the ids in known hold.
	generation uint64
	// mostKnown bounds known. seen counts the items since known was emptied, and unnumbered how
	// many more are to be a group each, because their keys have hardly repeated.
	mostKnown, seen, unnumbered int

	// groups are those of the batch, in the order of their first items.
	groups []group[K, S]
	// Without merge, the batch's items are folded in the table. groupOf has the index of each one's group.
	items   []T
	groupOf []uint32

	keys    []K
	hashes  []uint32
	missing []*group[K, S]
}

type knownKey struct {
	// id is the key's id in the table plus 1, or 0 if that is not known.
	id uint32
	// group is the index of its group, if that group has its number.
	group uint32
}

type group[K comparable, S any] struct {
	key K
	// state is the fold of its items, if states can be merged.
	state S
	// number is that of the key plus 1, or 0.
	number, hash, items uint32
	place
}

func (f fold[T, K, S]) newGrouper() flow.Step[T, *grouper[T, K, S]] {
	g := &grouper[T, K, S]{fold: f, numbers: newKeyNumbers[K](), mostKnown: 1 << 16}
	if p := f.states.stage.Pipeline(); f.states.limited {
		const budgetPerKey = 1 << 10 // so that they take a small part of the memory
		g.mostKnown = min(g.mostKnown, int(p.Memory().Limit())/budgetPerKey/p.Options().Workers)
	}
	return func(_ context.Context, in *flow.Batch[T], out *flow.Batch[*grouper[T, K, S]]) error {
		if len(in.Items) > 0 {
			g.groupBatch(in.Items)
			out.Items = append(out.Items, g)
		}
		return nil
	}
}

func (g *grouper[T, K, S]) groupBatch(items []T) {
	if len(g.known) > g.mostKnown {
		if 2*g.seen < 3*len(g.known) {
			g.unnumbered = 16 * g.seen
		}
		g.numbers.Reset()
		g.known, g.seen = g.known[:0], 0
	}
	g.groups, g.items, g.groupOf = g.groups[:0], items, g.groupOf[:0]
	if g.unnumbered > 0 {
		g.unnumbered -= len(items)
		for _, item := range items {
			key := g.key(item)
			g.begin(group[K, S]{key: key, hash: hashOf(key)}, item)
		}
		return
	}
	g.seen += len(items)
	const cached = 512 // this many keys stay in the L1 cache
	for some := range slices.Chunk(items, cached) {
		g.groupSome(some)
	}
}

func (g *grouper[T, K, S]) groupSome(items []T) {
	keys := slices.Grow(g.keys[:0], len(items))[:len(items)]
	for i, item := range items {
		keys[i] = g.key(item)
	}
	g.keys = keys
	for i, number := range g.numbers.Of(keys) {
		if int(number) == len(g.known) {
			g.known = append(g.known, knownKey{})
		}
		known := &g.known[number]
		if int(known.group) >= len(g.groups) || g.groups[known.group].number != number+1 {
			known.group = uint32(len(g.groups))
			g.begin(group[K, S]{key: keys[i], number: number + 1}, items[i])
			continue
		}
		own := &g.groups[known.group]
		own.items++
		if g.merge != nil {
			own.state = g.add(own.state, items[i])
		} else {
			g.groupOf = append(g.groupOf, known.group)
		}
	}
}

// begin adds a group with its first item.
func (g *grouper[T, K, S]) begin(added group[K, S], item T) {
	added.items = 1
	if g.merge != nil {
		added.state = g.first(item)
	} else {
		g.groupOf = append(g.groupOf, uint32(len(g.groups)))
	}
	g.groups = append(g.groups, added)
}

// addToTable adds the batch to the states. It must be called in the worker's turn.
func (g *grouper[T, K, S]) addToTable() {
	t := g.states
	g.findPlaces()
	for i := range g.groups {
		own := &g.groups[i]
		e := t.entries.at(own.id)
		t.touch(own.id, e, int(own.items))
		switch {
		case g.merge == nil:
		case own.isNew:
			e.value = own.state
		default:
			e.value = g.merge(e.value, own.state)
		}
	}
	for i, index := range g.groupOf {
		own := &g.groups[index]
		if e := t.entries.at(own.id); own.isNew {
			e.value, own.isNew = g.first(g.items[i]), false
		} else {
			e.value = g.add(e.value, g.items[i])
		}
	}
}

// findPlaces sets the place of each group.
func (g *grouper[T, K, S]) findPlaces() {
	if g.generation != g.states.generation {
		g.generation = g.states.generation
		clear(g.known)
	}
	g.missing, g.keys, g.hashes = g.missing[:0], g.keys[:0], g.hashes[:0]
	for i := range g.groups {
		own := &g.groups[i]
		if own.number != 0 {
			if id := g.known[own.number-1].id; id != 0 {
				own.id = id - 1
				continue
			}
			own.hash = hashOf(own.key)
		}
		g.missing, g.keys, g.hashes = append(g.missing, own), append(g.keys, own.key), append(g.hashes, own.hash)
	}
	for i, at := range g.states.addAll(g.keys, g.hashes) {
		own := g.missing[i]
		own.place = at
		if own.number != 0 {
			g.known[own.number-1].id = at.id + 1
		}
	}
}

// keyNumbers number keys from 0, in the order of their first appearance.
type keyNumbers[K comparable] interface {
	// Of returns the number of each key. The result is valid until the next call.
	Of(keys []K) []uint32
	Reset()
}

func newKeyNumbers[K comparable]() keyNumbers[K] {
	if numbers, ok := any(new(stringNumbers)).(keyNumbers[K]); ok {
		return numbers
	}
	return &indexNumbers[K]{index: index[K, struct{}]{detachKey: exact.Detacher[K]()}}
}

type indexNumbers[K comparable] struct {
	index[K, struct{}]
	numbers []uint32
}

func (x *indexNumbers[K]) Reset() { x.reset() }

func (x *indexNumbers[K]) Of(keys []K) []uint32 {
	x.numbers = x.numbers[:0]
	for _, key := range keys {
		id, _, _ := x.add(key, hashOf(key))
		x.numbers = append(x.numbers, id)
	}
	return x.numbers
}

// stringNumbers use the command's table, which compares short strings without following a pointer.
type stringNumbers struct {
	table keys.Table
	arena record.Arena
}

func (s *stringNumbers) Reset() { s.table.Reset() }

func (s *stringNumbers) Of(texts []string) []uint32 {
	s.arena.Reset()
	numbers, _ := s.table.Add(&s.arena, s.arena.TextVector(texts))
	return numbers
}
