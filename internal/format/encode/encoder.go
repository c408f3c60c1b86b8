// Package encode writes blocks of records in any format. Its Encoder implements
// flow.Encoder with three steps. The first separates each block's partition keys
// from its data, on all workers. The second chooses the block's layout (format,
// columns and types), in stream order. The third writes the rows, on all workers. Parquet's
// rows are written in the first step instead: see draft.
package encode

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

// An Encoder writes blocks of records in one format, or in that of their input.
type Encoder struct {
	formatName string
	options    Options
	widened    knownColumns // what an earlier pipeline has found, with Options.Widens
}

// New returns the encoder for a format. An empty name means the format of the input.
func New(formatName string) (*Encoder, error) { return NewWith(formatName, Options{}) }

// NewWith is New with options.
func NewWith(formatName string, options Options) (*Encoder, error) {
	options.MaxColumns = cmp.Or(options.MaxColumns, defaultMaxColumns)
	formatName = strings.ToLower(formatName)
	if outputs := []string{format.Lines, format.CSV, format.TSV, format.JSONLines, format.Parquet, format.Table, format.Spreadsheet}; formatName != "" && !slices.Contains(outputs, formatName) {
		return nil, option.Errorf("--output-format %q is not one of %s", formatName, strings.Join(outputs, ", "))
	}
	return &Encoder{formatName: formatName, options: options}, nil
}

// Sealer implements flow.Encoder.
func (*Encoder) Sealer(extension string) func(io.Writer, io.Reader) error {
	if extension == extensions[format.Parquet] {
		return parquet.Seal
	}
	return nil
}

// Encode implements flow.Encoder.
func (e *Encoder) Encode(blocks record.Stream, to flow.Target) flow.Stream[flow.Chunk] {
	chooser := &layoutChooser{formatName: e.formatName, options: e.options, target: to, types: newColumnTypes(blocks.Pipeline(), to), layouts: map[string]*outputLayout{}}
	if e.widened.byName != nil {
		chooser.types.update(e.widened)
	} else if e.options.Widens {
		chooser.widening, chooser.widened = newWidening(), &e.widened
	}
	if to.Shape == flow.Parts {
		chooser.parts = newOutputFormat(chooser.types.stage, chooser.types.agreeWithLanes, e.formatName)
	}
	prepared := flow.Serial(flow.Apply(blocks, chooser.newPreparer), chooser.step)
	return flow.Apply(prepared, func() flow.Step[outputBlock, flow.Chunk] { return chooser.newChunker().encode })
}

// A chunker writes at most maxValues values at a time, which bounds its memory if records have
// thousands of columns and few values.
const maxValues = 1 << 18

// A chunker is one worker's state for writing blocks as chunks, one for each value of the
// keys.
type chunker struct {
	target     flow.Target
	arena      record.Arena // for the rows that are being written
	partitions partitioner
	appender   parquet.Appender

	// The chunks point into these.
	keyText record.Arena
	keys    record.Slab[string]
	data    []byte
}

func (c *layoutChooser) newChunker() *chunker { return &chunker{target: c.target} }

// reset frees the chunks that were written.
func (c *chunker) reset() {
	c.keyText.Reset()
	c.keys.Reset()
	c.data = record.Recycle(c.data)
}

func (c *chunker) encode(_ context.Context, in *flow.Batch[outputBlock], out *flow.Batch[flow.Chunk]) error {
	c.reset()
	clear(out.Items[:cap(out.Items)]) // the last chunks would keep a huge buffer alive
	for i := range in.Items {
		switch b := &in.Items[i]; {
		case len(b.Rows) == 0:
			out.Items = append(out.Items, flow.Chunk{Layout: &b.layout.Layout})
		case b.draft != nil:
			out.Items, out.Rejects = append(out.Items, b.draft.Items...), append(out.Rejects, b.draft.Rejects...)
		default:
			c.write(b, out)
		}
	}
	return nil
}

func (c *chunker) write(b *outputBlock, out *flow.Batch[flow.Chunk]) {
	some, size := *b, 0
	for some.Rows = range slices.Chunk(b.Rows, max(maxValues/(len(b.sources)+len(b.extra)+1), 1)) {
		// Growing the buffer would copy the earlier chunks, which still hold on to their old one.
		if cap(c.data)-len(c.data) < size {
			c.data = make([]byte, 0, 4*size)
		}
		start := len(c.data)
		c.writeRows(&some, out)
		some.preface, size = "", len(c.data)-start
	}
}

func (c *chunker) writeRows(b *outputBlock, out *flow.Batch[flow.Chunk]) {
	c.arena.Reset()
	write := c.newGroupWriter(b)
	keys := make([][]record.Value, len(b.keys))
	var varying [][]record.Value
	for k, column := range b.keys {
		keys[k] = column.Gather(&c.arena, b.Rows)
		if _, constant := column.(record.Constant); !constant {
			varying = append(varying, keys[k])
		}
	}
	for group := range c.partitions.groups(&c.arena, len(b.Rows), varying, c.target.Shape == flow.Messages) {
		c.addChunk(b, write, group, keys, out)
	}
}

// A groupWriter appends some of a block's rows, given by their indexes. If any cannot be
// written it appends nothing, and returns the cause for each of those.
type groupWriter func(dst []byte, group []uint32) (_ []byte, rejected map[uint32]string)

func (c *chunker) newGroupWriter(b *outputBlock) groupWriter {
	if b.formatName == format.Parquet {
		return c.newParquetWriter(b)
	}
	writer := b.newWriter(&c.arena)
	return func(dst []byte, group []uint32) ([]byte, map[uint32]string) {
		start := len(dst)
		dst = writer.AppendLines(append(dst, b.preface...), group)
		if c.target.Shape == flow.Messages && len(group) > 0 { // a message is one row, without a line end
			dst = dst[:len(dst)-1]
		}
		if b.formatName == format.Lines || simd.ValidUTF8(unchecked.String(dst[start:])) { // lines may hold any bytes
			return dst, nil
		}
		rejected := map[uint32]string{}
		for k, i := range group {
			if !simd.ValidUTF8(unchecked.String(writer.AppendLines(dst[start:start], group[k:k+1]))) {
				rejected[i] = record.ErrNotUTF8.Error()
			}
		}
		return dst[:start], rejected
	}
}

// addChunk writes rows that have the same keys as one chunk, and rejects those that cannot
// be written.
func (c *chunker) addChunk(b *outputBlock, write groupWriter, group []uint32, keys [][]record.Value, out *flow.Batch[flow.Chunk]) {
	values := c.keys.Take(len(keys))
	for k, column := range keys {
		values[k] = c.keyText.Keep(column[group[0]].AppendText(c.keyText.Buffer()))
	}
	if check := c.target.CheckKeys; check != nil {
		if err := check(values); err != nil {
			for _, i := range group {
				out.Rejects = append(out.Rejects, b.reject(i, c.target, err.Error()))
			}
			return
		}
	}
	start := len(c.data)
	var rejected map[uint32]string
	c.data, rejected = write(c.data, group)
	if rejected != nil {
		group = slices.DeleteFunc(group, func(i uint32) bool {
			cause, bad := rejected[i]
			if bad {
				out.Rejects = append(out.Rejects, b.reject(i, c.target, cause))
			}
			return bad
		})
		c.data, _ = write(c.data, group)
	}
	if len(group) == 0 {
		return
	}
	out.Items = append(out.Items, flow.Chunk{
		Layout: &b.layout.Layout, Keys: values, Data: slices.Clip(c.data[start:]),
		Records: len(group), Origin: b.Origin(b.Rows[group[0]]),
	})
}
