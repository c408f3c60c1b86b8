package format

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/record"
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
func (*Encoder) Sealer(string) func(io.Writer, io.Reader) error { return nil }

// Encode implements flow.Encoder. Only the choice of a layout is made in order.
func (e *Encoder) Encode(blocks record.Stream, to flow.Target) flow.Stream[flow.Chunk] {
	planner := &planner{format: e.format, target: to}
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
		writer := p.newWriter(&c.arena)
		keys := make([][]record.Value, len(p.keys))
		for k, column := range p.keys {
			keys[k] = column.Gather(&c.arena, p.Rows)
		}
		for group := range c.routes.groups(&c.arena, len(p.Rows), keys, c.target.Shape == flow.Messages) {
			c.addChunk(p, writer, group, keys, out)
		}
	}
	return nil
}

func (c *chunker) addChunk(p *plan, writer rowWriter, group []uint32, keys [][]record.Value, out *flow.Batch[flow.Chunk]) {
	start := len(c.data)
	c.write(writer, group)
	// Text formats were checked when they were read; lines pass any bytes to lines.
	unchecked := p.Format == Lines || p.Format == Files || p.Format == Parquet
	if unchecked && p.shape.format != Lines && !utf8.Valid(c.data[start:]) {
		c.data = c.data[:start]
		group = slices.DeleteFunc(group, func(i uint32) bool {
			valid := utf8.Valid(writer.Append(c.data[start:], int(i)))
			if !valid {
				out.Rejects = append(out.Rejects, p.Reject(p.Rows[i], record.NotUTF8))
			}
			return !valid
		})
		c.write(writer, group)
	}
	if len(group) == 0 {
		return
	}
	chunk := flow.Chunk{
		Layout: &p.shape.Layout, Keys: c.keys.Take(len(keys)), Data: slices.Clip(c.data[start:]),
		Records: len(group), Origin: p.Origin(p.Rows[group[0]]),
	}
	for k, values := range keys {
		chunk.Keys[k] = c.arena.Text(values[group[0]])
	}
	out.Items = append(out.Items, chunk)
}

func (c *chunker) write(writer rowWriter, group []uint32) {
	data := c.data
	for _, i := range group {
		if data = writer.Append(data, int(i)); c.target.Shape != flow.Messages {
			data = append(data, '\n')
		}
	}
	c.data = data
}
