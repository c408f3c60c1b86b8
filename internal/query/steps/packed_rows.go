package steps

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A packedBlock is a copy of a block's rows that outlives the batch. Each row is its sort
// key and then its fields, both prefixed by their lengths. The fields are the values of
// the columns, followed by the JSON object if the block has them.
type packedBlock struct {
	header *blockHeader
	rows   int
	data   []byte
}

func (p *packedBlock) row(offset uint32) (key, fields string) {
	r := varint.Reader{Rest: p.data[offset:]}
	return r.Text(), r.Text()
}

// A packer writes the fields of a block's rows.
type packer struct {
	block   *record.Block
	columns []*record.Vector
}

func (w *workspace) newPacker(block *record.Block) packer {
	return packer{block, w.vectors(block.Columns, block.Rows)}
}

// appendFields appends the fields of the block's i-th row.
func (p packer) appendFields(dst []byte, i int) []byte {
	for _, column := range p.columns {
		dst = column.AppendStored(dst, i)
	}
	if p.block.Objects != nil {
		dst = append(dst, p.block.Objects[p.block.Rows[i]].Text...)
	}
	return dst
}

// appendRows appends all rows as a packedBlock has them. keys holds their keys back to back, and
// keyEnds the end of each.
func (p packer) appendRows(dst, keys []byte, keyEnds []int) []byte {
	var fields []byte
	start := 0
	for i, end := range keyEnds {
		fields = p.appendFields(fields[:0], i)
		dst, start = varint.AppendSized(varint.AppendSized(dst, keys[start:end]), fields), end
	}
	return dst
}

// A blockHeader is everything about a block except its rows.
type blockHeader struct {
	number     int    // in its headerSet
	stored     string // the other fields, encoded for the journal
	format     string
	hasObjects bool
	schema     *record.Schema
	dropped    []string
	types      []storedType // of the columns, or nil if none has one
}

// A storedType is what a record.Typed says of its column.
type storedType struct {
	Type     types.Type
	Inferred bool `json:",omitempty"`
}

// A headerSet interns blockHeaders, so that they can be compared by pointer. It may be
// used concurrently.
type headerSet struct {
	mu    sync.Mutex
	known map[string]*blockHeader
	first *blockHeader
	// list has them by their numbers.
	list []*blockHeader
	// saved is how many of them are in the store.
	saved int
}

// headerPrefix, followed by its number, is where a header is saved.
const headerPrefix = "header "

func headerKey(number int) string { return fmt.Sprintf("%s%08x", headerPrefix, number) }

// restore gives the saved headers their numbers again. The set must be empty.
func (s *headerSet) restore(ctx context.Context, stage *flow.Stage) error {
	for ; ; s.saved++ {
		stored, err := stage.Get(ctx, headerKey(s.saved))
		if stored == nil {
			return err
		}
		s.intern(string(stored))
	}
}

// save saves the new headers, at a barrier.
func (s *headerSet) save(stage *flow.Stage) {
	for all := s.all(); s.saved < len(all); s.saved++ {
		stage.Put(headerKey(s.saved), []byte(all[s.saved].stored))
	}
}

// unsave removes the headers from the store, at a barrier.
func (s *headerSet) unsave(stage *flow.Stage) {
	for ; s.saved > 0; s.saved-- {
		stage.Delete(headerKey(s.saved - 1))
	}
}

// all returns the headers so far, by their numbers.
func (s *headerSet) all() []*blockHeader {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.list
}

func (s *headerSet) of(block *record.Block) *blockHeader {
	stored := append(varint.AppendSized(nil, block.Format), bit(block.Objects != nil))
	for _, names := range [][]string{block.Schema.Names(), block.Dropped} {
		stored = binary.AppendUvarint(stored, uint64(len(names)))
		for _, name := range names {
			stored = varint.AppendSized(stored, name)
		}
	}
	if slices.ContainsFunc(block.Columns, func(c record.Column) bool { return record.TypeOf(c).Known() }) {
		columnTypes := make([]storedType, len(block.Columns))
		for i, column := range block.Columns {
			typed := record.AsTyped(column)
			columnTypes[i] = storedType{typed.Type, typed.Inferred}
		}
		encoded, _ := json.Marshal(columnTypes) // types cannot fail
		stored = append(stored, encoded...)
	}
	return s.intern(unchecked.String(stored))
}

func (s *headerSet) intern(stored string) *blockHeader {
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
	made := &blockHeader{len(s.list), stored, r.Text(), r.Uint() == 1, record.NewSchema(names()...), names(), nil}
	if json.Unmarshal(r.Rest, &made.types) != nil || len(made.types) != len(made.schema.Names()) {
		made.types = nil
	}
	if s.known == nil {
		s.known, s.first = map[string]*blockHeader{}, made
	}
	s.known[stored], s.list = made, append(s.list, made)
	return made
}

// An unpacker is one worker's state for turning packed rows into blocks.
type unpacker struct {
	arena record.Arena
	// rows has the fields of the rows that wait for a block.
	rows []string
}

func (u *unpacker) reset() { u.arena.Reset() }

// unpack makes a block of the rows in u.rows, and empties that list.
func (u *unpacker) unpack(s *blockHeader) record.Block {
	a := &u.arena
	block := record.Block{Schema: s.schema, Format: s.format, Rows: a.Sequence(len(u.rows)), Columns: a.Columns.Take(len(s.schema.Names()))}
	for i := range block.Columns {
		block.Columns[i] = &record.Decoded{Rows: block.Rows, Values: a.ReadVector(u.rows)}
	}
	if s.hasObjects {
		block.Objects, block.Dropped = parseObjects(a, u.rows), s.dropped
	}
	for i, t := range s.types {
		block.Columns[i] = record.Typed{Column: block.Columns[i], Type: t.Type, Inferred: t.Inferred}
	}
	u.rows = u.rows[:0]
	return block
}

// parseObjects parses stored objects. The result is never nil, which in a block means that it is not JSON.
func parseObjects(a *record.Arena, texts []string) []jsonscan.Node {
	if len(texts) == 0 {
		return []jsonscan.Node{}
	}
	return a.Nodes(texts)
}
