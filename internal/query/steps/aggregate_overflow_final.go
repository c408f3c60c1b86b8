package steps

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
	"github.com/streamer/streamer/internal/state/spill"
)

// A finalOverflow is the overflow of totals that are emitted once, and not kept. It brings the parts
// of each group together by sorting them by the hash of their key, and then puts the groups back in
// the order of their first records. Only the workers that emit them decode them.
type finalOverflow struct {
	// byKey has the parts of groups, each after its place in reading order.
	byKey *spill.Sorter
	// members has the values of count_distinct: the index of a call, a group's key, and a value.
	members *spill.Sorter
	// counted is the aggregation with a count in the place of each count_distinct.
	counted *compiledAggregation
}

func newFinalOverflow(a *aggregator) *finalOverflow {
	counted := *a.compiled
	counted.calls = slices.Clone(counted.calls)
	for i, states := range a.compiled.newGroupTable().states {
		if _, ok := states.(aggregate.Sets); ok {
			counted.calls[i].Function = aggregate.Functions["count"]
		}
	}
	return &finalOverflow{spill.NewSorter(a.stage), spill.NewSorter(a.stage), &counted}
}

// A finalWriter adds to a finalOverflow for one goroutine.
type finalWriter struct {
	byKey, members *spill.Buffer
	scratch        []byte
}

func appendPlace(dst []byte, at spill.Place) []byte {
	return binary.AppendUvarint(binary.AppendVarint(dst, at.Section), at.Rank)
}

// add adds a part of a group.
func (w *finalWriter) add(at spill.Place, g *groupTable, id uint32) {
	key := keys.Bytes(g.keys.Key(id))
	hash := spill.Hash(key)
	value := g.appendTypes(appendPlace(w.scratch[:0], at), id)
	for i, states := range g.states {
		if sets, ok := states.(aggregate.Sets); ok {
			w.addMembers(sets, id, varint.AppendSized(binary.AppendUvarint(value[len(value):], uint64(i)), key), hash)
			value = binary.AppendVarint(value, 0)
		} else {
			value = states.Append(value, id, true)
		}
	}
	w.scratch = g.appendPositions(value, id)
	w.byKey.Add(spill.Place{Rank: hash}, key, w.scratch)
}

// addMembers adds a group's values after a prefix. The high bits of their ranks are the group's, so
// that they mostly stay together.
func (w *finalWriter) addMembers(sets aggregate.Sets, id uint32, prefix []byte, hash uint64) {
	const groupBits = 28
	key, high := prefix, (hash+uint64(prefix[0])<<(64-groupBits))>>(64-groupBits)<<(64-groupBits)
	sets.Members(id, func(member string) {
		key = append(key[:len(prefix)], member...)
		w.members.Add(spill.Place{Rank: high | spill.Hash(unchecked.Bytes(member))>>groupBits}, key, nil)
	})
}

// emitOverflow emits the groups of a finalOverflow.
func (a *aggregator) emitOverflow(out *resultWriter) error {
	final, parts := a.overflow.final, a.stage.Pipeline().Options().Workers
	err := final.members.EachPart(parts, func(part int, each func(spill.Visitor) error) error {
		return a.workers[part].final.countMembers(final.counted, each)
	})
	if err != nil {
		return err
	}
	err = final.byKey.EachPart(parts, func(part int, each func(spill.Visitor) error) error {
		return a.gatherParts(each, a.workers[part].ordered)
	})
	if err != nil {
		return err
	}
	return eachChunk(a.overflow.ordered, func(c *chunk) error {
		return out.add(groupResults{resultRows: out.rows(nil, sequence(c.groups)), encoded: c})
	})
}

// countMembers turns each series of one group's values into a part that has only their number.
func (w *finalWriter) countMembers(counted *compiledAggregation, each func(spill.Visitor) error) error {
	var last, number []byte
	prefix, count := 0, int64(0)
	g := counted.newGroupTable()
	g.growStates(1)
	setCount := func(call uint64, n int64) {
		number = binary.AppendVarint(number[:0], n)
		g.states[call].Read(&varint.Reader{Rest: number}, 0)
	}
	flush := func() {
		if count == 0 {
			return
		}
		r := varint.Reader{Rest: last}
		call, key := r.Uint(), r.Bytes()
		setCount(call, count)
		w.scratch = g.appendPositions(g.appendStates(appendPlace(w.scratch[:0], afterAllRecords), 0, true), 0)
		w.byKey.Add(spill.Place{Rank: spill.Hash(key)}, key, w.scratch)
		setCount(call, 0)
	}
	err := each(func(_ spill.Place, member, _ []byte) error {
		if bytes.Equal(member, last) {
			return nil
		}
		if count == 0 || !bytes.HasPrefix(member, last[:prefix]) {
			flush()
			r := varint.Reader{Rest: member}
			_, _ = r.Uint(), r.Bytes()
			prefix, count = len(member)-len(r.Rest), 0
		}
		last, count = append(last[:0], member...), count+1
		return nil
	})
	flush()
	return cmp.Or(err, w.byKey.Err())
}

// gatherParts joins the parts of each key, the earliest first, and adds them at the place of that one.
func (a *aggregator) gatherParts(each func(spill.Visitor) error, into *spill.Buffer) error {
	var key, parts []byte
	var first spill.Place
	started := false
	err := each(func(_ spill.Place, nextKey, value []byte) error {
		r := varint.Reader{Rest: value}
		at := spill.Place{Section: r.Int(), Rank: r.Uint()}
		switch {
		case !started || !bytes.Equal(nextKey, key):
			if started {
				into.Add(first, key, parts)
			}
			started, first, key, parts = true, at, append(key[:0], nextKey...), append(parts[:0], r.Rest...)
			return into.Err()
		case at.Before(first):
			first, parts = at, slices.Insert(parts, 0, r.Rest...)
		default:
			parts = append(parts, r.Rest...)
		}
		return a.checkGroupFits(parts)
	})
	if started {
		into.Add(first, key, parts)
	}
	return err
}
