package steps

import (
	"errors"
	"fmt"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/state"
)

// An Aggregation says what Aggregate computes. It needs GroupBy, Agg or both.
type Aggregation struct {
	// GroupBy lists the keys, as 'a, b = EXPR'.
	GroupBy string
	// Agg lists the results, as 'n = count(), mean = round(sum(x) / count(), 2)'.
	Agg string
	// Time is the expression that puts a record in its Windows. Both may be zero.
	Time    string
	Windows state.Windows
}

// A compiledAggregation is an Aggregation with its expressions compiled.
type compiledAggregation struct {
	Aggregation
	keys  []expr.Named
	calls []call
	// inputs are evaluated for each record: first the keys, then the arguments of the calls,
	// and last the time if there are windows.
	inputs []input
	// raw has the fields of a group before the output expressions are applied: the window's
	// start and end if there is one, the keys, and the result of each call.
	raw *record.Schema
}

// Aggregate reduces each group of records to one. Groups come in the order of
// their first records, and window by window.
//
// Without windows, a bounded pipeline emits the groups at its end, and an endless
// one emits those that changed at each barrier.
func Aggregate(aggregation Aggregation, locale record.Locale) (Step, error) {
	p := &compiledAggregation{Aggregation: aggregation}
	outputs, err := p.compile(locale)
	if err != nil {
		return Step{}, err
	}
	project, err := selectEach(outputs, nil)
	if err != nil {
		return Step{}, err
	}
	var uses []*expr.Expr
	for _, in := range p.inputs {
		uses = append(uses, in.Expr)
	}
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
		a := newAggregator(p, stage)
		// Pipe runs its step in stream order, so at a barrier every worker has finished adding.
		finished := flow.Pipe(visitBlocks(in, stage, uses, a.newWorker), a.step)
		return project.Apply(flow.Apply(finished, a.newBlockBuilder), stage)
	}
	return Step{apply, p.declare(uses, outputs)}, nil
}

func (p *compiledAggregation) declare(uses []*expr.Expr, outputs []expr.Named) plan.Step {
	step := plan.Step{Reads: plan.ReadsOf(uses, plan.DropsOthers), State: plan.Windows, Order: plan.RestoresOrder}
	step.Makes = func(in plan.Schema) []types.Field {
		var raw plan.Schema
		for i, t := range p.rawTypes(func(input int) types.Type { return p.inputs[input].Type(in.TypeOf) }) {
			raw.Fields = append(raw.Fields, types.Field{Name: p.raw.Names()[i], Type: t})
		}
		return fieldsOf(outputs, raw)
	}
	if p.windowed() {
		return step
	}
	step.State, step.Updates, step.Key = plan.Groups, true, p.raw.Names()[:len(p.keys)]
	if !slices.ContainsFunc(p.calls, func(c call) bool { return c.Ordered }) {
		step.Order = plan.IgnoresOrder
	}
	return step
}

// rawTypes returns the types of the fields of p.raw, given those of p.inputs.
func (p *compiledAggregation) rawTypes(typeOf func(input int) types.Type) (raw []types.Type) {
	if p.windowed() {
		raw = append(raw, types.Of(types.Micros), types.Of(types.Micros))
	}
	for i := range p.keys {
		raw = append(raw, typeOf(i))
	}
	return append(raw, p.resultTypes(typeOf)...)
}

func (p *compiledAggregation) windowed() bool { return p.Time != "" }

// compile compiles the aggregation. It returns the output fields, as expressions on the
// fields of p.raw.
func (p *compiledAggregation) compile(locale record.Locale) (outputs []expr.Named, err error) {
	var raw []string
	raw, err = p.checkWindows()
	if err != nil {
		return nil, err
	}
	if p.GroupBy != "" {
		p.keys, err = expr.CompileList(p.GroupBy, locale)
		if err != nil {
			return nil, fmt.Errorf("--group-by: %w", err)
		}
	}
	for _, key := range p.keys {
		raw = append(raw, key.Name)
	}
	for _, name := range raw {
		outputs = append(outputs, expr.Named{Name: name, Expr: expr.Field(name, locale)})
	}
	p.inputs = inputsOf(p.keys)
	var results []expr.Named
	if p.Agg != "" || p.GroupBy == "" {
		var names []string
		results, names, err = p.compileCalls(locale)
		if err != nil {
			return nil, fmt.Errorf("--agg: %w", err)
		}
		raw = append(raw, names...)
	}
	if p.windowed() {
		moment, err := expr.Compile(p.Time, locale)
		if err != nil {
			return nil, fmt.Errorf("--time: %w", err)
		}
		p.inputs = append(p.inputs, input{Named: expr.Named{Name: p.Time, Expr: moment}})
	}
	p.raw = record.NewSchema(raw...)
	return append(outputs, results...), p.checkResults(results)
}

// checkWindows validates the window options, and returns the names of the fields that
// windows add.
func (p *compiledAggregation) checkWindows() ([]string, error) {
	switch {
	case !p.windowed() && p.Windows == state.Windows{}:
		return nil, nil
	case !p.windowed():
		return nil, errors.New("a window needs --time, to say when each record happened")
	case p.Windows.Size == 0:
		return nil, errors.New("--time needs a --window, such as 1m")
	}
	return []string{"window_start", "window_end"}, p.Windows.Check()
}
