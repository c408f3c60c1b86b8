package encode

import (
	"github.com/streamer/streamer/flow"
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
				v = record.NewJSON(v.String())
			}
			values[i] = v.WithText(h.copy(v.Text()))
		}
		typed, _ := column.(record.Typed)
		typed.Column = &record.Computed{Rows: rows, Values: values}
		return typed
	}
	copied := outputBlock{formatName: prepared.formatName, names: format.CloneNames(prepared.names), exact: prepared.exact}
	copied.Schema, copied.Rows = record.NewSchema(copied.names...), rows
	for _, name := range prepared.names {
		copied.Columns = append(copied.Columns, keep(prepared.Field(name)))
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
