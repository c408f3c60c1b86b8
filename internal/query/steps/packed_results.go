package steps

import (
	"context"
	"iter"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// RankField is the place of a record among the first of its key, from 1.
const RankField = "rank"

// A packedResults is packed rows to emit, with the fields that they gain.
type packedResults struct {
	// If there are no entries, it stands for an empty block with the header of blocks[0].
	blocks  []*packedBlock
	entries []rowPlace
	marks
	ranks []uint32
}

// A rowPlace says where a row is among some packedBlocks.
type rowPlace struct{ block, offset uint32 }

// prefetch loads the start of each row into the cache. The rows are scattered over memory,
// and in a loop this simple the processor overlaps the cache misses.
//
//go:noinline
func (r *packedResults) prefetch() (sum byte) {
	const cacheLine = 64
	for _, t := range r.entries {
		row := r.blocks[t.block].data[t.offset:]
		sum += row[0] + row[min(cacheLine, len(row)-1)] + row[min(2*cacheLine, len(row)-1)]
	}
	return sum
}

// appendBlocks appends a block for each series of rows with the same header.
func (r *packedResults) appendBlocks(blocks []record.Block, u *unpacker) []record.Block {
	if len(r.entries) == 0 {
		return append(blocks, u.unpack(r.blocks[0].header))
	}
	r.prefetch()
	for i, t := range r.entries {
		from := r.blocks[t.block]
		_, fields := from.row(t.offset)
		u.rows = append(u.rows, fields)
		if i+1 == len(r.entries) || r.blocks[r.entries[i+1].block].header != from.header {
			blocks = append(blocks, u.unpack(from.header))
		}
	}
	return blocks
}

// A blockSlab is the memory that one worker's packed blocks are cut from. Large pieces get huge
// pages, and filling those takes a fraction of the time.
type blockSlab struct {
	free []byte
	// next is the size of the next piece, and largest its bound.
	next, largest int
	// last is the size of the last block, which the next will be like.
	last int
}

func newBlockSlab(stage *flow.Stage) *blockSlab {
	return &blockSlab{largest: min(stage.Pipeline().Memory().Share()/256, 16<<20)}
}

// packBlock copies a block's rows. rowKeys holds a key for each, back to back, and keyEnds their ends.
func (w *workspace) packBlock(block *record.Block, header *blockHeader, rowKeys []byte, keyEnds []int, slab *blockSlab) *packedBlock {
	if need := slab.last + slab.last/4; cap(slab.free) < need {
		slab.next = min(2*slab.next+need, slab.largest)
		slab.free = hugepage.Grow([]byte(nil), max(slab.next, need))
	}
	data := w.newPacker(block).appendRows(slab.free, rowKeys, keyEnds)
	slab.free, slab.last = data[len(data):], len(data)
	return &packedBlock{header: header, rows: len(block.Rows), data: slices.Clip(data)}
}

// A packedWriter emits packed rows in batches of a useful size.
type packedWriter struct {
	emit    func(flow.Batch[packedResults]) error
	pending packedResults
	bytes   int
	err     error
}

// add emits the row at an offset in a block.
func (w *packedWriter) add(block *packedBlock, offset, rank, revision uint32, retracted bool) {
	const batchBytes = 256 << 10
	p := &w.pending
	if retracted != p.retracted || w.bytes >= batchBytes || len(p.entries) == blockRows {
		_ = w.flush() // the last call reports it
	}
	if len(p.blocks) == 0 || p.blocks[len(p.blocks)-1] != block {
		p.blocks = append(p.blocks, block)
	}
	p.entries = append(p.entries, rowPlace{block: uint32(len(p.blocks) - 1), offset: offset})
	p.ranks, p.revisions, p.retracted = append(p.ranks, rank), append(p.revisions, revision), retracted
	w.bytes += len(block.data) / block.rows
}

// addHeader emits an empty block, which gives an empty output its header.
func (w *packedWriter) addHeader(header *blockHeader) {
	if header != nil && w.err == nil {
		w.err = w.emit(flow.Batch[packedResults]{Items: []packedResults{{blocks: []*packedBlock{{header: header}}}}})
	}
}

func (w *packedWriter) flush() error {
	if n := len(w.pending.entries); n > 0 && w.err == nil {
		w.err = w.emit(flow.Batch[packedResults]{Items: []packedResults{w.pending}})
		w.pending = packedResults{ranks: make([]uint32, 0, n), marks: marks{revisions: make([]uint32, 0, n)}}
		w.pending.entries, w.pending.blocks = make([]rowPlace, 0, n), make([]*packedBlock, 0, n)
	} else {
		w.pending = packedResults{}
	}
	w.bytes = 0
	return w.err
}

// packedFields returns the fields that unpackResults adds.
func packedFields(ranked bool, revising Revising) (fields []types.Field) {
	if ranked {
		fields = append(fields, types.Field{Name: RankField, Type: types.Of(types.Int64)})
	}
	return append(fields, revising.fields()...)
}

// unpackResults turns packed rows into blocks.
func unpackResults(in flow.Stream[packedResults], ranked bool, revising Revising) record.Stream {
	fields := packedFields(ranked, revising)
	return flow.Apply(in, func() flow.Step[packedResults, record.Block] {
		u, setters := new(unpacker), make([]record.Setter, len(fields))
		return func(_ context.Context, in *flow.Batch[packedResults], out *flow.Batch[record.Block]) error {
			if len(in.Items) == 0 {
				return nil
			}
			u.reset()
			r := in.Items[0] // a packedWriter emits one at a time
			out.Items = r.appendBlocks(out.Items, u)
			columns := revising.values(&u.arena, r.marks, len(r.entries))
			if ranked {
				columns = append([][]record.Value{wholeNumbers(&u.arena, r.ranks, len(r.entries))}, columns...)
			}
			for b := range out.Items {
				block := &out.Items[b]
				for c, field := range fields {
					column := &record.Computed{Rows: block.Rows, Values: columns[c][:len(block.Rows)]}
					setters[c].Name, columns[c] = field.Name, columns[c][len(block.Rows):]
					*block = setters[c].Apply(&u.arena, *block, record.Typed{Column: column, Type: field.Type})
				}
			}
			return nil
		}
	})
}

// offsets yields where each row starts.
func (p *packedBlock) offsets() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for offset := uint32(0); int(offset) < len(p.data) && yield(offset); {
			offset += uint32(len(p.rowBytes(offset)))
		}
	}
}

// rowBytes returns a row as it is packed.
func (p *packedBlock) rowBytes(offset uint32) []byte {
	r := varint.Reader{Rest: p.data[offset:]}
	r.Text()
	r.Text()
	return p.data[offset : len(p.data)-len(r.Rest)]
}

// readRow adds a row that rowBytes has given, and returns its offset.
func (p *packedBlock) readRow(r *varint.Reader) uint32 {
	offset := len(p.data)
	p.data, p.rows = varint.AppendSized(varint.AppendSized(p.data, r.Text()), r.Text()), p.rows+1
	return uint32(offset)
}
