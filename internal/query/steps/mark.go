package steps

import (
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
)

// Mark sets a field to true in the records for which a condition holds. Where the field
// is true already, it stays so.
func Mark(field, source string, locale record.Locale) (Step, error) {
	condition, err := expr.Compile(source, locale)
	if err != nil {
		return Step{}, err
	}
	return stateless([]*expr.Expr{condition}, func() transform {
		setter := record.Setter{Name: field}
		return func(w *workspace, block record.Block) (record.Block, error) {
			holds, err := condition.Holds(&w.Arena, &block)
			if err != nil {
				return block, err
			}
			holds = w.rejectBadRows(&block, holds, source)
			marks := w.Values.Take(holds.Len)
			copy(marks, holds.Values(&w.Arena))
			if i, ok := block.Schema.Exact(field); ok {
				for row, earlier := range block.Columns[i].Gather(&w.Arena, block.Rows) {
					marks[row] = record.NewBool(marks[row].IsTrue() || earlier.IsTrue())
				}
			}
			return setter.Apply(&w.Arena, block, &record.Computed{Rows: block.Rows, Values: marks}), nil
		}
	}), nil
}
