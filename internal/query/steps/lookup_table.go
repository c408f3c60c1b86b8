package steps

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/state/spill"
)

// A lookupTable holds the rows that Lookup adds. A row's number is the id of its key. Whenever they
// outgrow memory, the rows so far move to disk.
type lookupTable struct {
	stage   *flow.Stage
	key     []input
	rows    keys.Table
	columns []*lookupColumn
	byName  map[string]*lookupColumn
	// spilled, unless nil, has for each key the values of the columns that there were at the time.
	spilled *spill.Table

	memory  spill.Account
	loading workspace
}

func newLookupTable(stage *flow.Stage, key []input) *lookupTable {
	return &lookupTable{stage: stage, key: key, memory: spill.Account{Stage: stage}, byName: map[string]*lookupColumn{}}
}

// close gives back what the table holds. No worker may use it afterwards.
func (t *lookupTable) close() error {
	t.memory.Set(0)
	if t.spilled == nil {
		return nil
	}
	return t.spilled.Close()
}

type lookupColumn struct {
	number    int // among the table's columns
	name      string
	valueType types.Type // holds the values of all the table's blocks
	// starts has the offset in stored of each row's value. Offset 0 holds a null.
	starts []int
	stored []byte
}

func (t *lookupTable) load(_ context.Context, in *flow.Batch[record.Block], _ *flow.Batch[none]) error {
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
	if t.memory.Set(size); !t.memory.Crowded() {
		return nil
	}
	return t.spill()
}

func (t *lookupTable) spill() error {
	if t.spilled == nil {
		t.spilled = spill.OpenTemporaryTable(t.stage)
	}
	var row []byte
	for id := range uint32(t.rows.Len()) {
		row = row[:0]
		for _, c := range t.columns {
			stored := c.from(id)
			row = append(row, stored[:len(stored)-len(skipValues(stored, 1))]...)
		}
		t.spilled.Put(0, unchecked.Bytes(t.rows.Key(id).Text()), row)
	}
	t.rows = keys.Table{}
	for _, c := range t.columns {
		c.starts, c.stored = nil, record.Value{}.AppendStored(nil)
	}
	t.memory.Set(0)
	return t.spilled.Flush()
}

// findSpilled calls found with the index and row of each of the keys that is on disk.
func (t *lookupTable) findSpilled(a *record.Arena, values *record.Vector, found func(i int, row []byte)) error {
	if t.spilled == nil {
		return nil
	}
	wanted := make([][]byte, values.Len)
	for i, text := range keys.CanonicalTexts(a, values) {
		wanted[i] = unchecked.Bytes(text)
	}
	return t.spilled.Find(0, wanted, func(i int, row []byte) {
		if !values.At(i).IsEmpty() {
			found(i, row)
		}
	})
}

func (t *lookupTable) addBlock(w *workspace, block record.Block) error {
	columns, err := w.inputColumns(&block, t.key)
	if err != nil {
		return fmt.Errorf("%w; name the table's column first, as in --on 'id = customer_id'", err)
	}
	// A row with a null in its key can match nothing.
	rows := block.Rows
	for _, column := range columns {
		rows = record.Pick(&w.Rows, rows, w.Vector(column, rows).Filled(&w.Arena))
	}
	first, values := t.rows.Len(), keys.Join(&w.Arena, w.vectors(columns, rows), len(rows))
	ids, _ := t.rows.Add(&w.Arena, values)
	repeated := 0
	for repeated < len(ids) && int(ids[repeated]) == first+repeated {
		repeated++
	}
	if err := t.findSpilled(&w.Arena, values, func(i int, _ []byte) { repeated = min(repeated, i) }); err != nil {
		return err
	}
	if repeated < len(ids) {
		return block.Reject(rows[repeated], "an earlier row has the same key: remove one, add a column to --on, or use --join to get every match")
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
		c = &lookupColumn{number: len(t.columns), name: strings.Clone(name), valueType: added, stored: record.Value{}.AppendStored(nil)}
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

// from returns the stored values from that of a row on.
func (c *lookupColumn) from(id uint32) string {
	start := 0
	if int(id) < len(c.starts) {
		start = c.starts[id]
	}
	return unchecked.String(c.stored[start:])
}

// lookupMatches has the row of the table for each row of a block.
type lookupMatches struct {
	// ids has its number in memory, or keys.Missing. spilled, unless nil, then has "+" and the row from disk, or "".
	ids     []uint32
	spilled []string
}

func (t *lookupTable) match(w *workspace, rows []uint32, values *record.Vector) (*lookupMatches, error) {
	m := &lookupMatches{ids: w.Rows.Take(rowSpan(rows))}
	for i, id := range t.rows.Find(&w.Arena, values) {
		m.ids[rows[i]] = id
	}
	if t.spilled == nil {
		return m, nil
	}
	m.spilled = w.Texts.Take(len(m.ids))
	clear(m.spilled)
	return m, t.findSpilled(&w.Arena, values, func(i int, row []byte) { m.spilled[rows[i]] = w.Keep(append(append(w.Buffer(), '+'), row...)) })
}

// newJoin returns one worker's transform, which adds the table's columns to a block.
func (t *lookupTable) newJoin(inputs []input) transform {
	setters := make([]record.Setter, len(t.columns))
	for i, c := range t.columns {
		setters[i].Name = c.name
	}
	return func(w *workspace, block record.Block) (record.Block, error) {
		columns, err := w.inputColumns(&block, inputs)
		if err != nil {
			return block, err
		}
		byRow, err := t.match(w, block.Rows, keys.Join(&w.Arena, w.vectors(columns, block.Rows), len(block.Rows)))
		if err != nil {
			return block, err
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

// A joinedColumn is a column of the table, indexed by the rows of a block.
type joinedColumn struct {
	*lookupColumn
	*lookupMatches
	unmatched record.Value
}

func (m joinedColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	return m.Vector(a, rows).Values(a)
}

func (m joinedColumn) Vector(a *record.Arena, rows []uint32) *record.Vector {
	stored, unmatched := a.Texts.Take(len(rows)), a.Keep(m.unmatched.AppendStored(a.Buffer()))
	for i, row := range rows {
		switch id := m.ids[row]; {
		case id != keys.Missing:
			stored[i] = m.from(id)
		case m.spilled == nil || m.spilled[row] == "":
			stored[i] = unmatched
		default:
			stored[i] = skipValues(m.spilled[row][1:], m.number) // past the end, that reads as a null
		}
	}
	return a.ReadVector(stored)
}
