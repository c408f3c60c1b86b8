package format

import (
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

// The first records are held back up to these limits, or the next barrier.
const (
	heldRows  = 10_000
	heldBytes = 8 << 20
)

// A holding is copies of an output's first blocks, from which are chosen Parquet's
// types, a table's widths, and the columns for JSON objects.
type holding struct {
	plans       []plan
	rows, bytes int
	kept        record.Arena
	// awaited says that they are text from stdin, which may pause with no barrier.
	awaited bool
}

func (h *holding) full() bool { return h.rows >= heldRows || h.bytes >= heldBytes }

func (h *holding) copy(text string) string {
	h.bytes += len(text)
	return h.kept.Keep(append(h.kept.Buffer(), text...))
}

func (h *holding) hold(planned plan) {
	var arena record.Arena
	rows := h.kept.Sequence(len(planned.Rows))
	keep := func(column record.Column) record.Column {
		const valueSize = 32
		arena.Reset()
		values := make([]record.Value, len(rows))
		for i, v := range column.Gather(&arena, planned.Rows) {
			if h.bytes += valueSize; v.Kind() == record.List {
				v = record.NewJSON(v.String())
			}
			values[i] = v.Spelled(h.copy(v.Text()))
		}
		typed, _ := column.(parquet.Typed)
		typed.Column = &record.Computed{Rows: rows, Values: values}
		return typed
	}
	held := plan{format: planned.format, names: cloneAll(planned.names), exact: planned.exact}
	held.Schema, held.Rows = record.NewSchema(held.names...), rows
	for _, name := range planned.names {
		held.Columns = append(held.Columns, keep(planned.Field(name)))
	}
	for _, key := range planned.keys {
		held.keys = append(held.keys, keep(key))
	}
	if planned.Input != nil {
		input := make(heldInput, len(rows))
		for i, row := range planned.Rows {
			input[i] = heldRow{planned.Origin(row), h.copy(planned.Input.Raw(row))}
		}
		held.Input = input
	}
	if file := held.Origin(0).File; file != nil && file.Path == "-" {
		h.awaited = held.format != Parquet
	}
	h.plans, h.rows = append(h.plans, held), h.rows+len(rows)
}

type heldRow struct {
	origin flow.Origin
	raw    string
}

type heldInput []heldRow

func (h heldInput) Origin(row uint32) flow.Origin { return h[row].origin }
func (h heldInput) Raw(row uint32) string         { return h[row].raw }
