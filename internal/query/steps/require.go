package steps

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
)

// Require rejects the records for which a rule does not hold. It declares no Filter, because
// a reader that skipped such records would lose their rejects.
func Require(source string, locale record.Locale) (Step, error) {
	rule, err := expr.Compile(source, locale)
	if err != nil {
		return Step{}, err
	}
	source = strings.TrimSpace(source)
	enforce := func(w *workspace, block record.Block) (record.Block, error) {
		holds, err := rule.Holds(&w.Arena, &block)
		if err != nil {
			return block, err
		}
		results := w.rejectBadRows(&block, holds, source).Bools
		if !slices.Contains(results, false) {
			return block, nil
		}
		broken := block
		broken.Rows = record.Pick(&w.Rows, block.Rows, w.Where(results, false))
		for i, values := range describeFields(&w.Arena, &broken, rule.Fields()) {
			w.rejects = append(w.rejects, block.Reject(broken.Rows[i], "the rule "+source+" does not hold"+values))
		}
		block.Rows = record.Pick(&w.Rows, block.Rows, w.Where(results, true))
		return block, nil
	}
	return stateless([]*expr.Expr{rule}, func() transform { return enforce }), nil
}

// describeFields returns, for each row, text such as `: qty is "-1", note is null`.
func describeFields(a *record.Arena, block *record.Block, names []string) []string {
	texts, separator := make([]string, len(block.Rows)), ": "
	for _, name := range names {
		column, err := block.Column(name)
		if err != nil {
			column = record.Constant{Value: record.NewAbsent()}
		}
		for i, value := range column.Gather(a, block.Rows) {
			texts[i] += separator + name + " is " + describeValue(value)
		}
		separator = ", "
	}
	return texts
}

func describeValue(value record.Value) string {
	switch {
	case value.Kind() == record.Absent:
		return "missing"
	case value.IsNull():
		return "null"
	}
	return value.Quoted()
}
