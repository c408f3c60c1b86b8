package format

import (
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// A plan is a block on its way to an output.
type plan struct {
	record.Block
	keys   []record.Column
	format string
	names  []string // of its fields, if the format has columns
	exact  bool     // they are those of JSON objects, in which letter case counts
	shape  *shape
	// sources gives, for each column of the shape, the index in names, or -1.
	sources []int
	// preface goes before the rows.
	preface string
}

// reject returns the i-th row as a bad record, with the keys that have been taken out of it.
func (p *plan) reject(i uint32, to flow.Target, cause string) flow.Reject {
	var a record.Arena
	block := p.Block
	if to.Shape == flow.Parts {
		for k, name := range to.Keys {
			block = (&record.Setter{Name: name}).Apply(&a, block, p.keys[k])
		}
	}
	return block.Reject(p.Rows[i], cause)
}

// firstWith returns the first row that has a field.
func (p *plan) firstWith(name string) uint32 {
	values := p.Field(name).Gather(new(record.Arena), p.Rows)
	return p.Rows[max(0, slices.IndexFunc(values, func(v record.Value) bool { return v.Kind() != record.Absent }))]
}

// column returns what goes into one of the shape's columns.
func (p *plan) column(i int) record.Column {
	if p.sources[i] < 0 {
		return record.Constant{}
	}
	return p.Field(p.names[p.sources[i]])
}

// gather returns the values of the shape's columns.
func (p *plan) gather(a *record.Arena) [][]record.Value {
	columns := make([][]record.Value, len(p.sources))
	for i := range columns {
		columns[i] = p.column(i).Gather(a, p.Rows)
	}
	return columns
}
