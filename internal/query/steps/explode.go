package steps

import (
	"errors"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// Explode makes one record of each element of a list, given as 'word = EXPR' or
// as the name of a field, which the element then replaces.
func Explode(source string, locale record.Locale) (Step, error) {
	list, err := expr.CompileList(source, locale)
	if err != nil {
		return Step{}, err
	}
	if len(list) != 1 || !list[0].Assigned && !slices.Contains(list[0].Fields(), list[0].Name) {
		return Step{}, errors.New(`write one NAME = LIST, such as word = split(line, " ")`)
	}
	named := list[0]
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
		return visitBlocks(in, stage, expressionsOf(list), func() visitor[record.Block] {
			return (&exploder{list: named, setter: record.Setter{Name: named.Name}, stage: stage}).visit
		})
	}
	step := Step{apply, plan.Step{Reads: plan.ReadsOf(expressionsOf(list), plan.PassesOthers), Repeats: true}}
	step.Makes = func(in plan.Schema) []types.Field {
		return []types.Field{{Name: named.Name, Type: named.Type(in.TypeOf).Element()}}
	}
	return step, nil
}

// An exploder is one worker's state for Explode.
type exploder struct {
	list   expr.Named
	setter record.Setter
	stage  *flow.Stage
}

func (e *exploder) visit(w *workspace, block record.Block, out []record.Block) ([]record.Block, error) {
	if block.Objects == nil || !slices.ContainsFunc(block.Rows, func(row uint32) bool { return len(block.Objects[row].Text) > longArray }) {
		return e.explode(w, block, out)
	}
	lists, err := e.list.Eval(&w.Arena, &block)
	if err != nil {
		return nil, err
	}
	rows, start := block.Rows, 0
	for i, list := range lists {
		if list.Kind() != record.JSON || !list.IsList() || len(list.Text()) <= longArray {
			continue
		}
		block.Rows = rows[start:i]
		out, err = e.explode(w, block, out)
		if err != nil {
			return nil, err
		}
		out, start = e.explodeArray(w, block, rows[i], list.Text(), out), i+1
	}
	block.Rows = rows[start:]
	return e.explode(w, block, out)
}

// explode appends one block with the elements of all rows.
func (e *exploder) explode(w *workspace, block record.Block, out []record.Block) ([]record.Block, error) {
	elements, lengths, err := e.list.Elements(&w.Arena, &block)
	if err != nil {
		return nil, err
	}
	parents, done := w.Rows.Take(elements.Len), 0
	for i, length := range lengths {
		own, row := parents[done:done+int(length)], block.Rows[i]
		for k := range own {
			own[k] = row
		}
		done += len(own)
	}
	element := e.list.TypeIn(&block).Element()
	block = block.Repeat(&w.Arena, parents)
	elements = w.rejectBadRows(&block, elements, e.list.Name)
	e.stage.Stats.Records.Add(int64(len(block.Rows)))
	return append(out, e.setter.Apply(&w.Arena, block, record.Extracted(&record.Decoded{Rows: block.Rows, Values: elements}, element))), nil
}
