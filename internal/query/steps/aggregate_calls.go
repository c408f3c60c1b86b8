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
	arguments []int // their indexes among the inputs
	fraction  float64
}

// compileCalls compiles Agg. It returns the results, and the names by which they refer to the calls.
func (p *compiledAggregation) compileCalls(locale record.Locale) (results []expr.Named, names []string, err error) {
	results, calls, err := expr.CompileAggregates(p.Agg, locale)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range calls {
		if err := p.addCall(c); err != nil {
			return nil, nil, err
		}
		names = append(names, c.Result)
	}
	return results, names, nil
}

// resultTypes returns the type of each call's result, given those of p.inputs.
func (p *compiledAggregation) resultTypes(typeOf func(input int) types.Type) (raw []types.Type) {
	for _, c := range p.calls {
		var argument types.Type
		if len(c.arguments) > 0 {
			argument = typeOf(c.arguments[0])
		}
		raw = append(raw, c.Type(argument))
	}
	return raw
}

func (p *compiledAggregation) addCall(c expr.Call) error {
	added := call{Function: aggregate.Functions[c.Function]}
	if want := len(added.Params) + record.Bit(added.TakesFraction); len(c.Arguments) != want && (c.Function != "count" || len(c.Arguments) > 0) {
		return fmt.Errorf("%s needs %s, as in %s", c.Function, map[int]string{1: "an argument", 2: "two arguments"}[want], added.Usage)
	}
	for k, argument := range c.Arguments {
		if k < len(added.Params) {
			added.arguments = append(added.arguments, p.inputFor(c.Function, argument, added.Params[k]))
			continue
		}
		fraction, _ := argument.Constant()
		if !fraction.IsNumber() || fraction.Float() < 0 || fraction.Float() > 1 {
			return fmt.Errorf("the second argument of %s must be a number from 0 to 1, as in %s", c.Function, added.Usage)
		}
		added.fraction = fraction.Float()
	}
	p.calls = append(p.calls, added)
	return nil
}

// inputFor returns the index of the input that gives an argument, which it adds unless an earlier
// call has the same.
func (p *compiledAggregation) inputFor(function string, argument expr.Argument, param *aggregate.Param) int {
	id := argumentID{argument.Source, param}
	if i := slices.IndexFunc(p.inputs, func(in input) bool { return in.argument == id }); i >= 0 {
		return i
	}
	name := function + " of " + strings.Join(argument.Fields(), ", ")
	added := input{Named: expr.Named{Name: name, Expr: argument.Expr}, as: param.Convert, argument: id}
	if param.After != nil {
		added.source = 1 + p.inputFor(function, argument, param.After)
		added.Expr = p.inputs[added.source-1].Expr
	}
	p.inputs = append(p.inputs, added)
	return len(p.inputs) - 1
}

// An argumentID is equal for arguments that have the same values.
type argumentID struct {
	source string
	param  *aggregate.Param
}

// checkResults returns an error if a result uses a field that a group does not have.
func (p *compiledAggregation) checkResults(results []expr.Named) error {
	group := record.Block{Schema: p.raw, Columns: slices.Repeat([]record.Column{record.Constant{}}, len(p.raw.Names()))}
	for _, result := range results {
		for _, name := range result.Fields() {
			if _, err := group.Column(name); err != nil {
				return fmt.Errorf("--agg: %q is neither in --group-by nor inside an aggregate function, such as first() or sum()", name)
			}
		}
	}
	return nil
}
