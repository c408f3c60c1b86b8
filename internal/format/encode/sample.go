package encode

import (
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// A sample ends at these limits, or at the next barrier.
const (
	sampleRows  = 10_000
	sampleBytes = 8 << 20
)

// A sample holds copies of an output's first blocks. Parquet's column types, a table's
// column widths, and the columns for JSON objects are chosen from it.
type sample struct {
	blocks      []outputBlock
	rows, bytes int
	kept        record.Arena
	// interactive says that the blocks come from stdin and are written as text. They must not
	// be held back, because stdin may pause without a barrier.
	interactive bool
}

func (h *sample) full() bool { return h.rows >= sampleRows || h.bytes >= sampleBytes }

// filledBy reports whether the sample would surely be full with another block.
func (h *sample) filledBy(prepared *outputBlock) bool {
	if h.rows+len(prepared.Rows) >= sampleRows {
		return true
	}
	bytes := h.bytes
	if prepared.Input != nil {
		for _, row := range prepared.Rows {
			bytes += len(prepared.Input.Raw(row))
		}
	}
	return bytes >= sampleBytes
}

func (h *sample) copy(text string) string {
	h.bytes += len(text)
	return h.kept.Keep(append(h.kept.Buffer(), text...))
}

// add copies a block into the sample.
func (h *sample) add(prepared outputBlock) {
	var arena record.Arena
	rows := h.kept.Sequence(len(prepared.Rows))
	keep := func(column record.Column) record.Column {
		const valueSize = 32
		arena.Reset()
		values := make([]record.Value, len(rows))
		for i, v := range column.Gather(&arena, prepared.Rows) {
			h.bytes += valueSize
			if v.Kind() == record.List {
				values[i], h.bytes = v.Clone(), h.bytes+valueSize*len(v.List())
			} else {
				values[i] = v.WithText(h.copy(v.Text()))
			}
		}
		typed := record.AsTyped(column)
		typed.Column = &record.Computed{Rows: rows, Values: values}
		return typed
	}
	copied := outputBlock{formatName: prepared.formatName, names: format.CloneNames(prepared.names), exact: prepared.exact}
	copied.Schema, copied.Rows = record.NewSchema(format.CloneNames(prepared.Schema.Names())...), rows
	copied.Format, copied.Dropped = prepared.Format, format.CloneNames(prepared.Dropped)
	for _, column := range prepared.Columns {
		copied.Columns = append(copied.Columns, keep(column))
	}
	if prepared.Objects != nil { // they stay objects, since each may have only a few of the names
		copied.Objects = make([]jsonscan.Node, len(rows))
		for i, row := range prepared.Rows {
			object := prepared.Objects[row]
			object.Text, object.Members = h.copy(object.Text), slices.Clone(object.Members)
			copied.Objects[i], h.bytes = object, h.bytes+len(object.Members)*unchecked.SizeOf[jsonscan.Member]()
		}
	}
	for _, key := range prepared.keys {
		copied.keys = append(copied.keys, keep(key))
	}
	if prepared.Input != nil {
		input := make(sampledInput, len(rows))
		for i, row := range prepared.Rows {
			input[i] = sampledRow{prepared.Origin(row), h.copy(prepared.Input.Raw(row))}
		}
		copied.Input = input
	}
	if file := copied.Origin(0).File; file != nil && file.Path == "-" {
		h.interactive = copied.formatName != format.Parquet
	}
	h.blocks, h.rows = append(h.blocks, copied), h.rows+len(rows)
}

type sampledRow struct {
	origin flow.Origin
	raw    string
}

// A sampledInput is a copy of a block's record.Input.
type sampledInput []sampledRow

func (h sampledInput) Origin(row uint32) flow.Origin { return h[row].origin }
func (h sampledInput) Raw(row uint32) string         { return h[row].raw }
