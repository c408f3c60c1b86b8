package expr

import (
	"errors"

	"github.com/streamer/streamer/internal/query/pattern"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// withPattern makes a function whose second argument is a regular expression.
func withPattern(f function, call func(s *scope, p *pattern.Pattern, args []record.Value) record.Value) function {
	f.prepare = func(f *function, arguments []node) error {
		source := arguments[1].constant
		if source == nil || !source.IsText() {
			return errors.New("the regular expression must be a text literal")
		}
		compiled, err := pattern.Compile(source.Text())
		if err != nil {
			return err
		}
		f.call = func(s *scope, args []record.Value) record.Value { return call(s, compiled, args) }
		return nil
	}
	return f
}

var matches = withPattern(function{params: []param{textParam, textParam}, ifNull: record.NewBool(false), gives: always(types.Bool)},
	func(_ *scope, p *pattern.Pattern, args []record.Value) record.Value {
		return record.NewBool(p.Matches(args[0].Text()))
	})

// extract returns a Cell rather than Text, because the extracted part of a line is often a
// number.
var extract = withPattern(function{params: []param{textParam, textParam, wholeParam}, optional: 1},
	func(_ *scope, p *pattern.Pattern, args []record.Value) record.Value {
		groups := len(p.Names()) - 1
		group := min(groups, 1)
		if len(args) == 3 {
			group = clampedInt(args[2])
			if group < 0 || group > groups {
				return record.Badf("the regular expression has no group %d", group)
			}
		}
		if found := p.Find(args[0].Text()); found != nil && found[2*group] >= 0 {
			return record.NewCell(args[0].Text()[found[2*group]:found[2*group+1]], 0)
		}
		return record.Value{}
	})

var replaceRegex = withPattern(function{params: []param{textParam, textParam, textParam}, givesText: true},
	func(_ *scope, p *pattern.Pattern, args []record.Value) record.Value {
		return record.NewText(p.Replace(args[0].Text(), args[2].Text()), 0)
	})
