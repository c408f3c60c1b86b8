package format

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

// An Encoder writes blocks of records in one format, or in that of their input.
type Encoder struct{ format string }

// NewEncoder returns the encoder for a format; "" means the input's.
func NewEncoder(format string) (*Encoder, error) {
	format = strings.ToLower(format)
	if outputs := []string{Lines, CSV, TSV, JSONLines, Parquet, Table, Spreadsheet}; format != "" && !slices.Contains(outputs, format) {
		return nil, fmt.Errorf("--output-format %q is not one of %s", format, strings.Join(outputs, ", "))
	}
	return &Encoder{format}, nil
}

// Sealer implements flow.Encoder.
func (*Encoder) Sealer(extension string) func(io.Writer, io.Reader) error {
	if extension == extensions[Parquet] {
		return parquet.Seal
	}
	return nil
}

// Encode implements flow.Encoder. Only the choice of a layout is made in order.
func (e *Encoder) Encode(blocks record.Stream, to flow.Target) flow.Stream[flow.Chunk] {
	planner := &planner{format: e.format, target: to, types: newColumnTypes(blocks.Pipeline(), to), shapes: map[string]*shape{}}
	if to.Shape == flow.Parts {
		planner.parts = newOutputFormat(planner.types.stage, planner.types.shared, e.format)
	}
	planned := flow.Serial(flow.Apply(blocks, planner.newDescriber), planner.plan)
	return flow.Apply(planned, func() flow.Step[plan, flow.Chunk] { return (&chunker{target: to}).encode })
}

// A rowWriter appends the i-th of a block's rows, without a line end.
type rowWriter interface {
	Append(dst []byte, i int) []byte
}

// A chunker is one worker's state for turning planned blocks into chunks.
type chunker struct {
	target flow.Target
	arena  record.Arena
	keys   record.Slab[string]
	routes router
	data   []byte
}

func (c *chunker) encode(_ context.Context, in *flow.Batch[plan], out *flow.Batch[flow.Chunk]) error {
	c.arena.Reset()
	c.keys.Reset()
	c.data = record.Recycle(c.data)
	for i := range in.Items {
		p := &in.Items[i]
		if len(p.Rows) == 0 {
			out.Items = append(out.Items, flow.Chunk{Layout: &p.shape.Layout})
			continue
		}
		write := c.newGroupWriter(p)
		keys := make([][]record.Value, len(p.keys))
		for k, column := range p.keys {
			keys[k] = column.Gather(&c.arena, p.Rows)
		}
		for group := range c.routes.groups(&c.arena, len(p.Rows), keys, c.target.Shape == flow.Messages) {
			c.addChunk(p, write, group, keys, out)
		}
	}
	return nil
}

// A groupWriter appends some of a block's rows. If it cannot write all of them
// it writes none, and returns the causes by row.
type groupWriter func(dst []byte, group []uint32) (_ []byte, unfit map[uint32]string)

func (c *chunker) newGroupWriter(p *plan) groupWriter {
	if p.format == Parquet {
		columns := p.gather(&c.arena)
		return func(dst []byte, group []uint32) ([]byte, map[uint32]string) {
			return p.shape.spooler.Append(dst, columns, group)
		}
	}
	writer, lineEnds := p.newWriter(&c.arena), c.target.Shape != flow.Messages
	return func(dst []byte, group []uint32) ([]byte, map[uint32]string) {
		start := len(dst)
		dst = append(dst, p.preface...)
		for _, i := range group {
			if dst = writer.Append(dst, int(i)); lineEnds {
				dst = append(dst, '\n')
			}
		}
		if p.format == Lines || simd.ValidUTF8(unchecked.String(dst[start:])) { // lines take any bytes
			return dst, nil
		}
		unfit := map[uint32]string{}
		for _, i := range group {
			if !simd.ValidUTF8(unchecked.String(writer.Append(dst[start:start], int(i)))) {
				unfit[i] = record.NotUTF8
			}
		}
		return dst[:start], unfit
	}
}

func (c *chunker) addChunk(p *plan, write groupWriter, group []uint32, keys [][]record.Value, out *flow.Batch[flow.Chunk]) {
	values := c.keys.Take(len(keys))
	for k, column := range keys {
		values[k] = c.arena.Text(column[group[0]])
	}
	if check := c.target.CheckKeys; check != nil {
		if err := check(values); err != nil {
			for _, i := range group {
				out.Rejects = append(out.Rejects, p.reject(i, c.target, err.Error()))
			}
			return
		}
	}
	start := len(c.data)
	var unfit map[uint32]string
	if c.data, unfit = write(c.data, group); unfit != nil {
		group = slices.DeleteFunc(group, func(i uint32) bool {
			cause, bad := unfit[i]
			if bad {
				out.Rejects = append(out.Rejects, p.reject(i, c.target, cause))
			}
			return bad
		})
		c.data, _ = write(c.data, group)
	}
	if len(group) == 0 {
		return
	}
	out.Items = append(out.Items, flow.Chunk{
		Layout: &p.shape.Layout, Keys: values, Data: slices.Clip(c.data[start:]),
		Records: len(group), Origin: p.Origin(p.Rows[group[0]]),
	})
}
