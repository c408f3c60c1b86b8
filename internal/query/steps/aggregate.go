package steps

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/fold"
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

// A plan is a compiled Aggregation.
type plan struct {
	Aggregation
	keys  []expr.Named
	calls []call
	// inputs are the keys, then the arguments of the calls, then any time.
	inputs []input
	// raw is what a group has: any window's start and end, the keys, the calls' results.
	raw *record.Schema
}

type call struct {
	fold.Function
	argument int // its index among the inputs, or -1
}

// Aggregate reduces each group of records to one. Groups come in the order of
// their first records, and window by window.
//
// Without windows, a bounded pipeline emits the groups at its end, and an endless
// one emits those that changed at each barrier.
func Aggregate(aggregation Aggregation, locale record.Locale) (Step, error) {
	p := &plan{Aggregation: aggregation}
	outputs, err := p.compile(locale)
	if err != nil {
		return nil, err
	}
	project, err := selectEach(outputs)
	if err != nil {
		return nil, err
	}
	var uses []*expr.Expr
	for _, in := range p.inputs {
		uses = append(uses, in.Expr)
	}
	return func(in record.Stream, stage *flow.Stage) record.Stream {
		a := newAggregator(p, stage)
		// The turnstile of the Pipe lets a barrier see what every worker has added.
		finished := flow.Pipe(visitBlocks(in, stage, uses, a.newShare), a.step)
		return project(flow.Apply(finished, p.newReporter), stage)
	}, nil
}

// Commutes reports whether the source of an endless pipeline may interleave files
// ahead of the aggregation, as that of an atomic one always may. Order then
// decides only which commit a change falls in, which depends on timing anyway.
func (a Aggregation) Commutes() bool {
	_, calls, _ := expr.CompileAggregates(a.Agg, record.Locale{}, fold.Names())
	return a.Time == "" && !slices.ContainsFunc(calls, func(c expr.Call) bool { return c.Function == "first" || c.Function == "last" })
}

func (p *plan) windowed() bool { return p.Time != "" }

// compile returns the output fields, as expressions on the raw ones.
func (p *plan) compile(locale record.Locale) (outputs []expr.Named, err error) {
	var raw []string
	if raw, err = p.checkWindows(); err != nil {
		return nil, err
	}
	if p.GroupBy != "" {
		if p.keys, err = expr.CompileList(p.GroupBy, locale); err != nil {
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
		var calls []expr.Call
		if results, calls, err = expr.CompileAggregates(p.Agg, locale, fold.Names()); err != nil {
			return nil, fmt.Errorf("--agg: %w", err)
		}
		for _, c := range calls {
			if raw = append(raw, c.Result); c.Argument == nil && c.Function != "count" {
				return nil, fmt.Errorf("--agg: %s needs an argument, as in %[1]s(price)", c.Function)
			}
			p.addCall(c)
		}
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

// checkWindows returns the fields that windows add.
func (p *plan) checkWindows() ([]string, error) {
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

func (p *plan) addCall(c expr.Call) {
	added := call{fold.Functions[c.Function], -1}
	if c.Argument != nil {
		name := c.Function + " of " + strings.Join(c.Argument.Fields(), ", ")
		added.argument = len(p.inputs)
		p.inputs = append(p.inputs, input{expr.Named{Name: name, Expr: c.Argument}, added.Convert})
	}
	p.calls = append(p.calls, added)
}

func (p *plan) checkResults(results []expr.Named) error {
	group := record.Block{Schema: p.raw, Columns: slices.Repeat([]record.Column{record.Constant{}}, len(p.raw.Names()))}
	for _, result := range results {
		for _, name := range result.Fields() {
			if _, err := group.Column(name); err != nil {
				return fmt.Errorf("--agg: %q is neither in --group-by nor inside one of %s()", name, strings.Join(fold.Names(), "(), "))
			}
		}
	}
	return nil
}
