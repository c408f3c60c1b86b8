package steps

import (
	"context"
	"encoding/binary"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/fold"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// blockRows is how many groups are merged or emitted at a time.
const blockRows = 4096

// groups are keys with their states. With windows, a key is keys.Within a time.
type groups struct {
	keys keys.Table
	// types has, for each group, those of its first record's key fields.
	types  []keys.Type
	width  int
	states []fold.States
}

func (p *plan) newGroups() *groups {
	g := &groups{width: len(p.keys)}
	for _, c := range p.calls {
		g.states = append(g.states, c.New())
	}
	return g
}

func (g *groups) size() int {
	size := g.keys.Size() + cap(g.types)*2
	for _, states := range g.states {
		size += states.Size()
	}
	return size
}

func (g *groups) typesOf(id uint32) []keys.Type { return g.types[int(id)*g.width:][:g.width] }

// grow makes room for the keys that have been added.
func (g *groups) grow() { g.reserve(g.keys.Len()) }

// reserve makes room for n groups in all.
func (g *groups) reserve(n int) {
	g.keys.Reserve(n)
	g.types = keys.Grown(g.types, n*g.width)
	for _, states := range g.states {
		states.Grow(n)
	}
}

// adopt returns the ids of keys, which stand for theirs among other groups.
func (g *groups) adopt(a *record.Arena, values []record.Value, other *groups, theirs []uint32) []uint32 {
	ids, fresh := g.keys.Add(a, values)
	g.grow()
	for _, i := range fresh {
		copy(g.typesOf(ids[i]), other.typesOf(theirs[i]))
	}
	return ids
}

func (g *groups) merge(ids []uint32, other *groups, theirs []uint32) {
	for i, states := range g.states {
		states.Merge(ids, other.states[i], theirs)
	}
}

func (g *groups) appendResults(dst []byte, id uint32) []byte {
	for _, states := range g.states {
		dst = states.Result(id).AppendStored(dst)
	}
	return dst
}

func (g *groups) appendGroup(dst []byte, id uint32, whole bool) []byte {
	dst = g.keys.Key(id).AppendStored(dst)
	for _, t := range g.typesOf(id) {
		dst = binary.AppendUvarint(dst, uint64(t))
	}
	for _, states := range g.states {
		dst = states.Append(dst, id, whole)
	}
	return dst
}

func (g *groups) readGroup(a *record.Arena, r *varint.Reader) uint32 {
	id := g.keys.AddOne(a, record.ReadValue(r))
	g.grow()
	for i := range g.width {
		g.typesOf(id)[i] = keys.Type(r.Uint())
	}
	for _, states := range g.states {
		states.Read(r, id)
	}
	return id
}

// A report names groups to emit. They do not change until the barrier has passed.
type report struct {
	*groups
	ids    []uint32
	format string
}

// newReporter returns the step by which a worker turns reports into raw blocks.
func (p *plan) newReporter() flow.Step[report, record.Block] {
	var a record.Arena
	return func(_ context.Context, in *flow.Batch[report], out *flow.Batch[record.Block]) error {
		a.Reset()
		for _, r := range in.Items {
			out.Items = append(out.Items, p.rawBlock(&a, r))
		}
		return nil
	}
}

func (p *plan) rawBlock(a *record.Arena, r report) record.Block {
	block, columns := newBlock(a, p.raw, r.format, len(r.ids))
	results := columns[len(columns)-len(p.calls):]
	keyColumns := columns[len(columns)-len(p.calls)-r.width:]
	var spellings []string
	for i, id := range r.ids {
		key := r.keys.Key(id)
		if p.windowed() {
			var start int64
			start, key = keys.Cut(key)
			columns[0][i], columns[1][i] = record.NewTime(start/1e3), record.NewTime(p.Windows.End(start)/1e3)
		}
		spellings = keys.Split(spellings[:0], key.Text(), r.width)
		for c, t := range r.typesOf(id) {
			keyColumns[c][i] = t.Value(a, spellings[c])
		}
	}
	for c, states := range r.states {
		for i, id := range r.ids {
			results[c][i] = states.Result(id)
		}
	}
	return block
}
