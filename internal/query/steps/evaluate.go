package steps

import (
	"slices"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
)

// rejectBad takes the rows whose values are Bad out of the block, and returns
// the values of the others. what starts the cause.
func (w *workspace) rejectBad(block *record.Block, values []record.Value, what string) []record.Value {
	if !slices.ContainsFunc(values, func(v record.Value) bool { return v.Kind() == record.Bad }) {
		return values
	}
	rows, good := w.Rows.Take(len(values))[:0], w.Values.Take(len(values))[:0]
	for i, value := range values {
		if value.Kind() == record.Bad {
			w.rejects = append(w.rejects, block.Reject(block.Rows[i], what+": "+value.Text()))
		} else {
			rows, good = append(rows, block.Rows[i]), append(good, value)
		}
	}
	block.Rows = rows
	return good
}

// compute returns an expression's column, and takes the rows for which it fails out of the block.
func (w *workspace) compute(block *record.Block, named expr.Named) (record.Column, error) {
	if column, err := named.Lazy(&w.Arena, block); column != nil || err != nil {
		return column, err
	}
	values, err := named.Eval(&w.Arena, block)
	if err != nil {
		return nil, err
	}
	values = w.rejectBad(block, values, named.Name)
	return &record.Computed{Rows: block.Rows, Values: values}, nil
}

func expressionsOf(list []expr.Named) (expressions []*expr.Expr) {
	for _, named := range list {
		expressions = append(expressions, named.Expr)
	}
	return expressions
}

// An input is a value that a step needs of each record.
type input struct {
	expr.Named
	// convert, unless nil, is applied to the values.
	convert func(*record.Arena, record.Locale, []record.Value) []record.Value
}

func inputsOf(list []expr.Named) (inputs []input) {
	for _, named := range list {
		inputs = append(inputs, input{Named: named})
	}
	return inputs
}

// evaluate returns each input's values, and takes the rows for which any fails
// out of the block. Such a row is rejected once.
func (w *workspace) evaluate(block *record.Block, inputs []input) ([][]record.Value, error) {
	columns := w.Columns.Take(len(inputs))
	for i, in := range inputs {
		var err error
		if columns[i], err = w.compute(block, in.Named); err != nil {
			return nil, err
		}
		if in.convert != nil {
			values := in.convert(&w.Arena, in.Locale(), columns[i].Gather(&w.Arena, block.Rows))
			values = w.rejectBad(block, values, in.Name)
			columns[i] = &record.Computed{Rows: block.Rows, Values: values}
		}
	}
	return w.gather(columns, block.Rows), nil
}

func (w *workspace) gather(columns []record.Column, rows []uint32) [][]record.Value {
	values := make([][]record.Value, len(columns))
	for i, column := range columns {
		values[i] = column.Gather(&w.Arena, rows)
	}
	return values
}

// newBlock returns rows that stem from no one place, and room for their values by column.
func newBlock(a *record.Arena, schema *record.Schema, format string, rows int) (record.Block, [][]record.Value) {
	block := record.Block{Schema: schema, Format: format, Rows: a.Sequence(rows), Columns: a.Columns.Take(len(schema.Names()))}
	values, columns := make([][]record.Value, len(block.Columns)), make([]record.Computed, len(block.Columns))
	for i := range columns {
		values[i] = a.Values.Take(rows)
		columns[i] = record.Computed{Rows: block.Rows, Values: values[i]}
		block.Columns[i] = &columns[i]
	}
	return block, values
}

// An overlay is a column that shows another one wherever it is Absent.
type overlay struct{ over, under record.Column }

func (o overlay) Gather(a *record.Arena, rows []uint32) []record.Value {
	over := o.over.Gather(a, rows)
	if !slices.ContainsFunc(over, func(v record.Value) bool { return v.Kind() == record.Absent }) {
		return over
	}
	values := a.Values.Take(len(rows))
	for i, under := range o.under.Gather(a, rows) {
		if values[i] = over[i]; over[i].Kind() == record.Absent {
			values[i] = under
		}
	}
	return values
}
