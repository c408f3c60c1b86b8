package steps

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A lookupTable holds the rows that Lookup adds. A row's number is the id of its key.
type lookupTable struct {
	key     []input
	rows    keys.Table
	columns []*lookupColumn
	byName  map[string]*lookupColumn

	memory  memoryAccount
	loading workspace
}

func newLookupTable(stage *flow.Stage, key []input) *lookupTable {
	return &lookupTable{key: key, memory: memoryAccount{stage: stage}, byName: map[string]*lookupColumn{}}
}

// close gives back what the table holds. No worker may use it afterwards.
func (t *lookupTable) close() error { return t.memory.set(0) }

type lookupColumn struct {
	name      string
	valueType types.Type // holds the values of all the table's blocks
	// starts has the offset in stored of each row's value. Offset 0 holds a null.
	starts []int
	stored []byte
}

func (t *lookupTable) load(_ context.Context, in *flow.Batch[record.Block], _ *flow.Batch[struct{}]) error {
	for _, block := range in.Items {
		t.loading.Reset()
		if err := t.addBlock(&t.loading, block); err != nil {
			return err
		}
	}
	size := t.rows.Size()
	for _, c := range t.columns {
		size += cap(c.starts)*8 + cap(c.stored)
	}
	return t.memory.set(size)
}

func (t *lookupTable) addBlock(w *workspace, block record.Block) error {
	parts, err := w.evaluate(&block, t.key)
	if err != nil {
		return fmt.Errorf("%w; name the table's column first, as in --on 'id = customer_id'", err)
	}
	// A row with a null in its key can match nothing.
	all, rows, values := keys.Join(&w.Arena, parts, len(block.Rows)), w.Rows.Take(len(block.Rows))[:0], []record.Value(nil)
	for i, row := range block.Rows {
		if !slices.ContainsFunc(parts, func(part []record.Value) bool { return part[i].IsEmpty() }) {
			rows, values = append(rows, row), append(values, all[i])
		}
	}
	first := t.rows.Len()
	ids, _ := t.rows.Add(&w.Arena, values)
	for i, id := range ids {
		if int(id) != first+i {
			return block.Reject(rows[i], "an earlier row has the same key: remove one, or add a column to --on")
		}
	}
	dropper := record.Dropper{}
	for _, part := range t.key {
		dropper.Names = append(dropper.Names, part.Name)
	}
	block = dropper.Apply(&w.Arena, block)
	for _, name := range block.Names() {
		field := block.Field(name)
		c := t.column(name, record.BindingType(field))
		c.add(first, field.Gather(&w.Arena, rows))
	}
	return nil
}

// column returns the named column, for adding values of the given type.
func (t *lookupTable) column(name string, added types.Type) *lookupColumn {
	c := t.byName[name]
	if c == nil {
		c = &lookupColumn{name: strings.Clone(name), valueType: added, stored: record.Value{}.AppendStored(nil)}
		t.byName[c.name], t.columns = c, append(t.columns, c)
	}
	c.valueType = expr.CommonType(c.valueType, added)
	return c
}

func (c *lookupColumn) add(first int, values []record.Value) {
	c.starts = keys.GrowLen(c.starts, first+len(values))
	for i, value := range values {
		if !value.IsNull() {
			c.starts[first+i], c.stored = len(c.stored), value.AppendStored(c.stored)
		}
	}
}

// newJoin returns one worker's transform, which adds the table's columns to a block.
func (t *lookupTable) newJoin(inputs []input) transform {
	setters := make([]record.Setter, len(t.columns))
	for i, c := range t.columns {
		setters[i].Name = c.name
	}
	return func(w *workspace, block record.Block) (record.Block, error) {
		parts, err := w.evaluate(&block, inputs)
		if err != nil {
			return block, err
		}
		byRow := w.Rows.Take(rowSpan(block.Rows))
		for i, id := range t.rows.Find(&w.Arena, keys.Join(&w.Arena, parts, len(block.Rows))) {
			byRow[block.Rows[i]] = id
		}
		for i, c := range t.columns {
			column := record.WithType(joinedColumn{c, byRow, record.Value{}}, c.valueType)
			if own := block.Field(c.name); own != nil {
				// A record without a match keeps its own value of the field.
				column = overlay{joinedColumn{c, byRow, record.NewAbsent()}, overlay{own, record.Constant{}}}
				if _, isColumn := block.Index(c.name); isColumn {
					column = record.WithType(column, expr.CommonType(c.valueType, record.BindingType(own)))
				} else if c.valueType.Known() && !slices.ContainsFunc(own.Gather(&w.Arena, block.Rows), func(v record.Value) bool { return !v.IsNull() }) {
					column = record.WithType(column, c.valueType)
				}
			}
			block = setters[i].Apply(&w.Arena, block, column)
		}
		return block, nil
	}
}

// rowSpan returns the highest row plus one: the length that a slice needs to be indexed by
// rows.
func rowSpan(rows []uint32) int {
	if len(rows) == 0 {
		return 0
	}
	return int(rows[len(rows)-1]) + 1
}

// A joinedColumn is a column of the table, indexed by the rows of a block. byRow has each
// row's number in the table, or keys.Missing.
type joinedColumn struct {
	*lookupColumn
	byRow     []uint32
	unmatched record.Value
}

func (m joinedColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	values := a.Values.Take(len(rows))
	for i, row := range rows {
		switch id := m.byRow[row]; {
		case id == keys.Missing:
			values[i] = m.unmatched
		case int(id) >= len(m.starts):
			values[i] = record.Value{}
		default:
			r := varint.Reader{Rest: m.stored[m.starts[id]:]}
			values[i] = record.ReadValue(&r)
		}
	}
	return values
}
