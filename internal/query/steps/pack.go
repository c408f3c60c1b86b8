package steps

import (
	"context"
	"encoding/binary"
	"math"
	"strings"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/fold"
)

// A pack is rows of one block that own their memory. Each is its sort key and
// then its fields: the values of the columns, and any JSON object.
type pack struct {
	place fold.Place
	shape *shape
	rows  int
	data  []byte
}

func (p *pack) row(offset uint32) (key, fields string) {
	r := varint.Reader{Rest: p.data[offset:]}
	return r.Text(), r.Text()
}

func (p *pack) appendStored(dst []byte) []byte {
	dst = binary.AppendUvarint(varint.AppendSized(dst, p.shape.stored), uint64(p.rows))
	return varint.AppendSized(dst, p.data)
}

// packRows appends a block's rows, whose keys follow each other in keys.
func packRows(dst []byte, block *record.Block, columns [][]record.Value, keys []byte, keyEnds []int) []byte {
	var fields []byte
	start := 0
	for i, row := range block.Rows {
		fields = fields[:0]
		for _, column := range columns {
			fields = column[i].AppendStored(fields)
		}
		if block.Objects != nil {
			fields = append(fields, block.Objects[row].Text...)
		}
		dst = varint.AppendSized(varint.AppendSized(dst, keys[start:keyEnds[i]]), fields)
		start = keyEnds[i]
	}
	return dst
}

// A shape is what a block has apart from its rows.
type shape struct {
	stored     string
	format     string
	hasObjects bool
	schema     *record.Schema
	dropped    []string
}

// shapes make equal shapes identical. They may be used concurrently.
type shapes struct {
	mu    sync.Mutex
	known map[string]*shape
	first *shape
}

func (s *shapes) of(block *record.Block) *shape {
	stored := append(varint.AppendSized(nil, block.Format), bit(block.Objects != nil))
	for _, names := range [][]string{block.Schema.Names(), block.Dropped} {
		stored = binary.AppendUvarint(stored, uint64(len(names)))
		for _, name := range names {
			stored = varint.AppendSized(stored, name)
		}
	}
	return s.intern(unchecked.String(stored))
}

func (s *shapes) intern(stored string) *shape {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.known[stored]; known != nil {
		return known
	}
	stored = strings.Clone(stored)
	r := varint.NewReader(stored)
	names := func() (names []string) {
		for range r.Count() {
			names = append(names, r.Text())
		}
		return names
	}
	made := &shape{stored, r.Text(), r.Uint() == 1, record.NewSchema(names()...), names()}
	if s.known == nil {
		s.known, s.first = map[string]*shape{}, made
	}
	s.known[stored] = made
	return made
}

// A ranking is some rows in their final order. Without any it stands for the
// header of its first pack.
type ranking struct {
	packs   []*pack
	tickets []ticket
}

// touch brings the starts of the rows into the cache. They lie all over memory,
// and in a loop this simple the waits for them overlap.
//
//go:noinline
func (r ranking) touch() (sum byte) {
	const cacheLine = 64
	for _, t := range r.tickets {
		row := r.packs[t.pack].data[t.offset:]
		sum += row[0] + row[min(cacheLine, len(row)-1)] + row[min(2*cacheLine, len(row)-1)]
	}
	return sum
}

// An unpacker turns rankings into blocks, on one worker.
type unpacker struct {
	arena record.Arena
	json  jsonscan.Parser
	rows  []string
}

func newUnpacker() flow.Step[ranking, record.Block] {
	u := &unpacker{json: jsonscan.Parser{MaxDepth: math.MaxInt}}
	return func(_ context.Context, in *flow.Batch[ranking], out *flow.Batch[record.Block]) error {
		u.arena.Reset()
		u.json.Reset()
		for _, r := range in.Items {
			if len(r.tickets) == 0 {
				out.Items = append(out.Items, u.unpack(r.packs[0].shape))
			}
			r.touch()
			for i, t := range r.tickets {
				from := r.packs[t.pack]
				_, fields := from.row(t.offset)
				if u.rows = append(u.rows, fields); i+1 == len(r.tickets) || r.packs[r.tickets[i+1].pack].shape != from.shape {
					out.Items = append(out.Items, u.unpack(from.shape))
				}
			}
		}
		return nil
	}
}

// unpack makes a block of the rows at hand.
func (u *unpacker) unpack(s *shape) record.Block {
	block, columns := newBlock(&u.arena, s.schema, s.format, len(u.rows))
	if s.hasObjects {
		block.Objects, block.Dropped = u.arena.Objects.Take(len(u.rows) + 1)[:len(u.rows)], s.dropped // never nil
	}
	for i, fields := range u.rows {
		r := varint.NewReader(fields)
		for _, column := range columns {
			column[i] = record.ReadValue(&r)
		}
		if s.hasObjects {
			block.Objects[i], _ = u.json.Parse(unchecked.String(r.Rest)) // it was valid when it was packed
		}
	}
	u.rows = u.rows[:0]
	return block
}
