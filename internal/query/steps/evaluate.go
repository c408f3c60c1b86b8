package steps

import (
	"slices"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
	"github.com/streamer/streamer/internal/query/types"
)

// rejectBadRows rejects the rows whose values are Bad, removes them from the block, and
// returns the values of the remaining rows. what names the field or expression in each
// reject's cause.
func (w *workspace) rejectBadRows(block *record.Block, values *record.Vector, what string) *record.Vector {
	if !values.AnyMisfit(func(v record.Value) bool { return v.Kind() == record.Bad }) {
		return values
	}
	good := w.Rows.Take(values.Len)[:0]
	for i, row := range block.Rows {
		if value := values.At(i); value.Kind() == record.Bad {
			w.rejects = append(w.rejects, block.Reject(row, what+": "+value.Text()))
		} else {
			good = append(good, uint32(i))
		}
	}
	block.Rows = record.Pick(&w.Rows, block.Rows, good)
	return values.Pick(&w.Arena, good)
}

// rejectBad is rejectBadRows for boxed values.
func (w *workspace) rejectBad(block *record.Block, values []record.Value, what string) []record.Value {
	return w.rejectBadRows(block, w.Boxed(values), what).Values(&w.Arena)
}

// compute evaluates an expression to a column. It rejects the rows for which the
// expression fails, and removes them from the block.
func (w *workspace) compute(block *record.Block, named expr.Named) (record.Column, error) {
	if column, err := named.Lazy(&w.Arena, block); column != nil || err != nil {
		return column, err
	}
	values, err := named.Vector(&w.Arena, block)
	if err != nil {
		return nil, err
	}
	values = w.rejectBadRows(block, values, named.Name)
	return expr.Bind(&record.Decoded{Rows: block.Rows, Values: values}, values, named.TypeIn(block)), nil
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
	// as, unless nil, converts the values.
	as aggregate.Conversion
	// source, unless 0, is the number from 1 of an earlier input, whose values are taken
	// rather than computed again.
	source int
	// argument is set for an argument of an aggregate function.
	argument argumentID
}

func inputsOf(list []expr.Named) (inputs []input) {
	for _, named := range list {
		inputs = append(inputs, input{Named: named})
	}
	return inputs
}

// inputColumns returns a column for each input. A row for which any input fails is rejected
// once and removed from the block.
func (w *workspace) inputColumns(block *record.Block, inputs []input) ([]record.Column, error) {
	columns := w.Columns.Take(len(inputs))
	for i, in := range inputs {
		var err error
		if in.source > 0 {
			columns[i] = columns[in.source-1]
		} else if columns[i], err = w.compute(block, in.Named); err != nil {
			return nil, err
		}
		if in.as == nil {
			continue
		}
		values := w.rejectBadRows(block, in.as(in.Locale(), &w.Arena, w.Vector(columns[i], block.Rows)), in.Name)
		columns[i] = &record.Decoded{Rows: block.Rows, Values: values}
	}
	return columns, nil
}

func (w *workspace) vectors(columns []record.Column, rows []uint32) []*record.Vector {
	vectors := make([]*record.Vector, len(columns))
	for i, column := range columns {
		vectors[i] = w.Vector(column, rows)
	}
	return vectors
}

// bindTypes gives types to the columns of a block whose rows are computed.
func bindTypes(block *record.Block, columnTypes []types.Type) {
	var a record.Arena
	for i, t := range columnTypes {
		switch column := block.Columns[i].(type) {
		case *record.Computed:
			block.Columns[i] = expr.Bind(column, a.Boxed(column.Values), t)
		case *record.Decoded:
			block.Columns[i] = expr.Bind(column, column.Values, t)
		}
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
