package steps

import (
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
)

// Where keeps the records for which a condition holds.
func Where(source string, locale record.Locale) (Step, error) {
	condition, err := expr.Compile(source, locale)
	if err != nil {
		return Step{}, err
	}
	filter := func(w *workspace, block record.Block) (record.Block, error) {
		holds, err := condition.Holds(&w.Arena, &block)
		if err != nil {
			return block, err
		}
		keep := w.rejectBadRows(&block, holds, source).Bools
		rows, kept := w.Rows.Take(len(keep)), 0
		for i, row := range block.Rows {
			// There is no branch here, because the processor could not predict it.
			rows[kept] = row
			kept += record.Bit(keep[i])
		}
		block.Rows = rows[:kept]
		return block, nil
	}
	step := stateless([]*expr.Expr{condition}, func() transform { return filter })
	step.Filter = condition
	return step, nil
}
