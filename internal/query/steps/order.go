package steps

import (
	"errors"
	"regexp"
	"strings"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
)

var sqlOrder = regexp.MustCompile(`^\S+ (asc|desc|ASC|DESC)$`)

// compileOrder compiles keys given as 'a, -b', where a minus means descending.
func compileOrder(source string, locale record.Locale) (inputs []input, descending []bool, err error) {
	for _, item := range expr.SplitList(source) {
		text, minus := strings.CutPrefix(strings.TrimSpace(item), "-")
		if sqlOrder.MatchString(text) {
			return nil, nil, errors.New("write -NAME to sort in descending order, and NAME to sort in ascending order")
		}
		named, err := expr.CompileList(strings.TrimPrefix(text, "+"), locale)
		if err != nil {
			return nil, nil, err
		}
		inputs, descending = append(inputs, input{Named: named[0], as: record.Locale.SortVector}), append(descending, minus)
	}
	return inputs, descending, nil
}
