package steps

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
)

// A ShuffleKey is what a step with state evaluates to find a record's key and its event time.
type ShuffleKey struct {
	parts []expr.Named
	// whole says that the key is the whole record.
	whole bool
	time  *expr.Named // or nil
}

// CompileShuffleKey compiles a key, given as in Distinct, and a time. Either may be "".
func CompileShuffleKey(key, time string, locale record.Locale) (k ShuffleKey, err error) {
	if key != "" {
		k.parts, _, err = compileDistinctKey(key, locale)
		k.whole = k.parts == nil
	}
	if time != "" && err == nil {
		k.time = &expr.Named{Name: time}
		k.time.Expr, err = expr.Compile(time, locale)
	}
	return k, err
}

// ShuffleKey returns the key of one side.
func (c *CompiledJoin) ShuffleKey(side state.Side) ShuffleKey {
	list := c.inputs[side]
	if last := len(list) - 1; c.Rules.Timed {
		return ShuffleKey{parts: list[:last], time: &list[last]}
	}
	return ShuffleKey{parts: list}
}

// A Scattering says what ScatterRows sends where.
type Scattering struct {
	Key              ShuffleKey
	Side, Partitions int
	// Needs, unless nil, says which columns the partitions read.
	Needs func(column string) bool
	// KeepsRaw sends each record's original bytes too, for the rejects.
	KeepsRaw bool
	// SharesTime tells every partition the newest event time.
	SharesTime bool
}

// ScatterRows sends each record to the partition of its key.
func ScatterRows(in record.Stream, stage *flow.Stage, s Scattering) flow.Stream[Parcel] {
	inputs := inputsOf(s.Key.parts)
	if s.Key.time != nil {
		inputs = append(inputs, input{Named: *s.Key.time})
	}
	headers, newest := new(headerSet), newNewestTimes()
	parcels := visitBlocks(in, stage, nil, func() visitor[Parcel] {
		k := &rowScatterer{Scattering: s, headers: headers, buffers: make([][]byte, s.Partitions), counts: make([]uint64, s.Partitions)}
		return func(w *workspace, block record.Block, out []Parcel) ([]Parcel, error) {
			columns, err := w.inputColumns(&block, inputs)
			if err != nil || len(block.Rows) == 0 {
				return out, err
			}
			if s.SharesTime && s.Key.time != nil {
				newest.observe(&w.Arena, s.Key.time.Locale(), w.Vector(columns[len(columns)-1], block.Rows))
			}
			stage.Stats.Records.Add(int64(len(block.Rows)))
			return k.appendParcels(out, w, &block, k.hashes(w, &block, columns[:len(s.Key.parts)])), nil
		}
	})
	if !s.SharesTime {
		return parcels
	}
	return flow.Serial(parcels, newest.newSender(s.Side, s.Partitions))
}

// A rowScatterer is one worker's state for making frames of rows. Such a frame has the block's
// header, its file, and a count. Each row then has its line, its offset, its original bytes and
// its packed fields.
type rowScatterer struct {
	Scattering
	headers *headerSet
	// These are by partition.
	buffers [][]byte
	counts  []uint64

	fields, content []byte
	// The columns of source that are needed have these indexes, and this schema.
	source, schema *record.Schema
	needed         []uint32
}

func (k *rowScatterer) hashes(w *workspace, block *record.Block, parts []record.Column) []int64 {
	hashes := w.Ints.Take(len(block.Rows))
	clear(hashes)
	if k.Partitions == 1 {
		return hashes
	}
	vectors := w.vectors(parts, block.Rows)
	if k.Key.whole {
		vectors = append(vectors, w.Boxed(wholeRecords(&w.Arena, block)))
	}
	for _, part := range vectors {
		for i, text := range keys.CanonicalTexts(&w.Arena, part) {
			hashes[i] = int64(bits.RotateLeft64(uint64(hashes[i]), 17) + xxhash.Sum64String(text))
		}
	}
	return hashes
}

// project leaves out the columns that nothing reads.
func (k *rowScatterer) project(a *record.Arena, block record.Block) record.Block {
	if k.Needs == nil {
		return block
	}
	if block.Schema != k.source {
		var names []string
		k.source, k.needed = block.Schema, k.needed[:0]
		for i, name := range block.Schema.Names() {
			if k.Needs(name) {
				names, k.needed = append(names, name), append(k.needed, uint32(i))
			}
		}
		k.schema = record.NewSchema(names...)
	}
	block.Schema, block.Columns = k.schema, record.Pick(&a.Columns, block.Columns, k.needed)
	return block
}

func (k *rowScatterer) appendParcels(out []Parcel, w *workspace, whole *record.Block, hashes []int64) []Parcel {
	block := k.project(&w.Arena, *whole)
	packer := w.newPacker(&block)
	for i, row := range block.Rows {
		p, origin := partitionOf(uint64(hashes[i]), k.Partitions), block.Origin(row)
		dst := binary.AppendUvarint(binary.AppendUvarint(k.buffers[p], uint64(origin.Line)), uint64(origin.Offset))
		k.fields = packer.appendFields(k.fields[:0], i)
		k.buffers[p] = varint.AppendSized(k.appendRaw(dst, &block, row), k.fields)
		k.counts[p]++
	}
	header, path := k.headers.of(&block), ""
	if file := block.Origin(block.Rows[0]).File; file != nil {
		path = file.Path
	}
	for p, count := range k.counts {
		if count == 0 {
			continue
		}
		k.content = varint.AppendSized(varint.AppendSized(record.Recycle(k.content), header.stored), path)
		k.content = append(binary.AppendUvarint(k.content, count), k.buffers[p]...)
		out = append(out, Parcel{p, appendFrame(nil, k.Side, rowsFrame, k.content)})
		k.buffers[p], k.counts[p] = record.Recycle(k.buffers[p]), 0
	}
	return out
}

// rawIsObject stands for original bytes that equal the row's JSON object. No JSON text is so.
const rawIsObject = "\x00"

func (k *rowScatterer) appendRaw(dst []byte, block *record.Block, row uint32) []byte {
	raw := ""
	if k.KeepsRaw && block.Input != nil {
		raw = block.Input.Raw(row)
	}
	if block.Objects != nil && raw == block.Objects[row].Text {
		raw = rawIsObject
	}
	return varint.AppendSized(dst, raw)
}

// A rowGatherer makes blocks of frames of rows. Frames that follow each other in a file share one.
type rowGatherer struct {
	unpacker
	headers *headerSet
	header  *blockHeader
	file    *flow.File // nil for records without an origin
	places  []shuffledRow
}

// add reads a frame, and appends the block that it ends, if any.
func (g *rowGatherer) add(blocks []record.Block, r *varint.Reader) []record.Block {
	header, path := g.headers.intern(r.Text()), r.Text()
	sameFile := g.file == nil && path == "" || g.file != nil && g.file.Path == path
	if header != g.header || !sameFile {
		blocks = g.flush(blocks)
	}
	if !sameFile {
		g.file = nil
		if path != "" {
			g.file = &flow.File{Path: strings.Clone(path)}
		}
	}
	g.header = header
	for range r.Count() {
		g.places = append(g.places, shuffledRow{line: int64(r.Uint()), offset: int64(r.Uint()), raw: r.Text()})
		g.rows = append(g.rows, r.Text())
	}
	return blocks
}

func (g *rowGatherer) flush(blocks []record.Block) []record.Block {
	if len(g.rows) == 0 {
		return blocks
	}
	block := g.unpack(g.header)
	if g.file != nil {
		for i := range block.Objects {
			if g.places[i].raw == rawIsObject {
				g.places[i].raw = block.Objects[i].Text
			}
		}
		block.Input = shuffledInput{g.file, slices.Clone(g.places)}
	}
	g.places = g.places[:0]
	return append(blocks, block)
}

// A shuffledInput is the record.Input of rows that another worker has read.
type shuffledInput struct {
	file *flow.File
	rows []shuffledRow
}

type shuffledRow struct {
	line, offset int64
	raw          string
}

func (s shuffledInput) Origin(row uint32) flow.Origin {
	return flow.Origin{File: s.file, Line: s.rows[row].line, Offset: s.rows[row].offset}
}

func (s shuffledInput) Raw(row uint32) string { return s.rows[row].raw }
