package steps

import (
	"slices"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// rejectBad rejects the rows whose values are Bad, removes them from the block, and
// returns the values of the remaining rows. what names the field or expression in each
// reject's cause.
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

// compute evaluates an expression to a column. It rejects the rows for which the
// expression fails, and removes them from the block.
func (w *workspace) compute(block *record.Block, named expr.Named) (record.Column, error) {
	if column, err := named.Lazy(&w.Arena, block); column != nil || err != nil {
		return column, err
	}
	values, err := named.Eval(&w.Arena, block)
	if err != nil {
		return nil, err
	}
	values = w.rejectBad(block, values, named.Name)
	return expr.Bind(&record.Computed{Rows: block.Rows, Values: values}, named.TypeIn(block)), nil
}

func expressionsOf(list []expr.Named) (expressions []*expr.Expr) {
	for _, named := range list {
		expressions = append(expressions, named.Expr)
	}
	return expressions
}

// An input is an expression that a step evaluates for each record, such as a key.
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

// evaluate returns the values of each input. A row for which any input fails is rejected
// once and removed from the block.
func (w *workspace) evaluate(block *record.Block, inputs []input) ([][]record.Value, error) {
	columns := w.Columns.Take(len(inputs))
	for i, in := range inputs {
		var err error
		columns[i], err = w.compute(block, in.Named)
		if err != nil {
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

// newBlock returns a block whose rows have no origin in a file, and for each column the
// slice into which the caller puts its values.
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

// bindTypes gives types to the columns of a newBlock, once they have their values.
func bindTypes(block *record.Block, columnTypes []types.Type) {
	for i, t := range columnTypes {
		block.Columns[i] = expr.Bind(block.Columns[i].(*record.Computed), t)
	}
}

// An overlay is a column that has the values of over, and those of under in the rows where
// over is Absent.
type overlay struct{ over, under record.Column }

func (o overlay) Gather(a *record.Arena, rows []uint32) []record.Value {
	over := o.over.Gather(a, rows)
	if !slices.ContainsFunc(over, func(v record.Value) bool { return v.Kind() == record.Absent }) {
		return over
	}
	values := a.Values.Take(len(rows))
	for i, under := range o.under.Gather(a, rows) {
		values[i] = over[i]
		if over[i].Kind() == record.Absent {
			values[i] = under
		}
	}
	return values
}
