package steps

import (
	"errors"
	"slices"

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
	step := stateless(expressionsOf(list), func() transform {
		setter := record.Setter{Name: named.Name}
		return func(w *workspace, block record.Block) (record.Block, error) {
			elements, lengths, err := named.Elements(&w.Arena, &block)
			if err != nil {
				return block, err
			}
			parents, done := w.Rows.Take(elements.Len), 0
			for i, length := range lengths {
				own, row := parents[done:done+int(length)], block.Rows[i]
				for k := range own {
					own[k] = row
				}
				done += len(own)
			}
			element := named.TypeIn(&block).Element()
			block = block.Repeat(&w.Arena, parents)
			elements = w.rejectBadRows(&block, elements, named.Name)
			return setter.Apply(&w.Arena, block, record.Extracted(&record.Decoded{Rows: block.Rows, Values: elements}, element)), nil
		}
	})
	step.Repeats = true
	step.Makes = func(in plan.Schema) []types.Field {
		return []types.Field{{Name: named.Name, Type: named.Type(in.TypeOf).Element()}}
	}
	return step, nil
}
