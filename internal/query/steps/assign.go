package steps

import (
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A computation makes a column for a block. It removes the rows that it rejects.
type computation func(*record.Block) (record.Column, error)

// assign sets a field or nested member to a computed column. If its path passes through a
// list, the column is computed for each element.
func (w *workspace) assign(block *record.Block, setter *record.Setter, compute computation) error {
	if list := block.ListOnPath(&w.Arena, setter.Name); list != "" {
		return w.assignInElements(block, list, setter, compute)
	}
	column, err := compute(block)
	if err == nil {
		w.put(block, setter, column)
	}
	return err
}

// put sets a field or nested member, and rejects the rows in which it has no place.
func (w *workspace) put(block *record.Block, setter *record.Setter, column record.Column) {
	changed, failures := setter.ApplyPath(&w.Arena, *block, column)
	w.rejectBad(block, failures, setter.Name)
	changed.Rows = block.Rows
	*block = changed
}

// assignInElements makes a row of each element of a list, assigns in those rows, and puts
// the list together again. A value that is not a list counts as its own only element.
func (w *workspace) assignInElements(block *record.Block, list string, setter *record.Setter, compute computation) error {
	column, err := block.Column(list)
	if err != nil {
		return err
	}
	lists, ends := column.Gather(&w.Arena, block.Rows), w.Rows.Take(len(block.Rows))
	var elements []record.Value
	var parents []uint32
	for i, value := range lists {
		own, ok := w.Elements(value)
		if !ok {
			own = lists[i : i+1]
		}
		for _, element := range own {
			elements, parents = append(elements, element), append(parents, block.Rows[i])
		}
		ends[i] = uint32(len(elements))
	}
	inner, _ := (&record.Dropper{Names: []string{list}}).ApplyPaths(&w.Arena, *block) // put reports the same failures
	inner = inner.Repeat(&w.Arena, parents)
	inner = (&record.Setter{Name: list}).Apply(&w.Arena, inner,
		record.WithType(&record.Computed{Rows: inner.Rows, Values: elements}, record.BindingType(column).Element()))
	rejected := len(w.rejects)
	if err := w.assign(&inner, setter, compute); err != nil {
		return err
	}
	causes := w.takeCauses(rejected)
	assigned, err := inner.Column(list)
	if err != nil {
		return err
	}
	elements = assigned.Gather(&w.Arena, inner.Rows)
	rows, values := w.Rows.Take(len(lists))[:0], w.Values.Take(len(lists))[:0]
	start, from := uint32(0), 0
	for i, row := range block.Rows {
		to, _ := slices.BinarySearch(inner.Rows, ends[i])
		switch {
		case to-from < int(ends[i]-start):
			w.rejects = append(w.rejects, block.Reject(row, causes[block.Origin(row)]))
		case lists[i].IsList():
			rows, values = append(rows, row), append(values, record.NewJSON(w.Text(record.NewList(elements[from:to]))))
		default:
			rows, values = append(rows, row), append(values, elements[from])
		}
		start, from = ends[i], to
	}
	block.Rows = rows
	var changed record.Column = &record.Computed{Rows: rows, Values: values}
	if t := record.BindingType(column); t.Kind == types.JSON {
		changed = record.WithType(changed, t)
	} else if element := record.BindingType(assigned); element.Known() {
		changed = record.WithType(changed, types.ListOf(element))
	}
	w.put(block, &record.Setter{Name: list}, changed)
	return nil
}

// takeCauses removes the rejects from an index on, and returns the first cause for each
// origin.
func (w *workspace) takeCauses(from int) map[flow.Origin]string {
	causes := map[flow.Origin]string{}
	for _, reject := range slices.Backward(w.rejects[from:]) {
		causes[reject.Origin] = reject.Cause.Error()
	}
	w.rejects = w.rejects[:from]
	return causes
}
