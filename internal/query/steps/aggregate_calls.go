package steps

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
	"github.com/streamer/streamer/internal/query/types"
)

// A call is one use of an aggregate function.
type call struct {
	aggregate.Function
	argument int // its index among the inputs, or -1
}

// compileCalls compiles Agg. It returns the results, and the names by which they refer to the calls.
func (p *compiledAggregation) compileCalls(locale record.Locale) (results []expr.Named, names []string, err error) {
	results, calls, err := expr.CompileAggregates(p.Agg, locale, aggregate.Names())
	for _, c := range calls {
		if c.Argument == nil && c.Function != "count" {
			return nil, nil, fmt.Errorf("%s needs an argument, as in %[1]s(price)", c.Function)
		}
		names = append(names, c.Result)
		p.addCall(c)
	}
	return results, names, err
}

// resultTypes returns the type of each call's result, given those of p.inputs.
func (p *compiledAggregation) resultTypes(typeOf func(input int) types.Type) (raw []types.Type) {
	for _, c := range p.calls {
		var argument types.Type
		if c.argument >= 0 {
			argument = typeOf(c.argument)
		}
		raw = append(raw, c.Type(argument))
	}
	return raw
}

func (p *compiledAggregation) addCall(c expr.Call) {
	added := call{aggregate.Functions[c.Function], -1}
	if c.Argument != nil {
		name := c.Function + " of " + strings.Join(c.Argument.Fields(), ", ")
		added.argument = len(p.inputs)
		p.inputs = append(p.inputs, input{expr.Named{Name: name, Expr: c.Argument}, added.Convert})
	}
	p.calls = append(p.calls, added)
}

// checkResults returns an error if a result uses a field that a group does not have.
func (p *compiledAggregation) checkResults(results []expr.Named) error {
	group := record.Block{Schema: p.raw, Columns: slices.Repeat([]record.Column{record.Constant{}}, len(p.raw.Names()))}
	for _, result := range results {
		for _, name := range result.Fields() {
			if _, err := group.Column(name); err != nil {
				return fmt.Errorf("--agg: %q is neither in --group-by nor inside one of %s()", name, strings.Join(aggregate.Names(), "(), "))
			}
		}
	}
	return nil
}
