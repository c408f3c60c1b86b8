package steps

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/state"
)

// The fields that hold the bounds of a window or session.
const (
	WindowStart = "window_start"
	WindowEnd   = "window_end"
)

// An Aggregation says what Aggregate computes. It needs GroupBy, Agg or both.
type Aggregation struct {
	// GroupBy lists the keys, as 'a, b = EXPR'.
	GroupBy string
	// Agg lists the results, as 'n = count(), mean = round(sum(x) / count(), 2)'.
	Agg string
	// Time is the expression that puts a record in its Windows, or in a session that lasts until
	// a gap of the length Session. All may be zero.
	Time    string
	Windows state.Windows
	Session time.Duration
	Timing  state.Timing

	Intake   Intake
	Revising Revising
}

// A compiledAggregation is an Aggregation with its expressions compiled.
type compiledAggregation struct {
	Aggregation
	locale record.Locale
	keys   []expr.Named
	calls  []call
	// callIDs has a text for each call, by which it finds its saved state.
	callIDs []string
	// inputs are evaluated for each record: first the keys, then the arguments of the calls,
	// and last the time if there are windows.
	inputs []input
	// raw has the fields of a group before the output expressions are applied: those of labels,
	// the keys, and the result of each call.
	raw *record.Schema
	// labels are the fields that say which window and which revision a result is.
	labels []types.Field
	// These are the indexes of calls that the step makes for itself, or -1: the times of a
	// session's first and last record, and the number of a group's records.
	firstTime, lastTime, records int
}

// Aggregate reduces each group of records to one. Groups come in the order of
// their first records, and window by window. Sessions come in the order of their ends.
//
// Without windows, a bounded pipeline emits the groups at its end, and an endless
// one emits those that changed at each barrier.
func Aggregate(aggregation Aggregation, locale record.Locale) (Step, error) {
	p := &compiledAggregation{Aggregation: aggregation, locale: locale}
	outputs, err := p.compile()
	if err != nil {
		return Step{}, err
	}
	project, err := selectEach(outputs, nil)
	if err != nil {
		return Step{}, err
	}
	uses := expressionsOfInputs(p.inputs)
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
		a := newAggregator(p, stage)
		// Pipe runs its step in stream order, so at a barrier every worker has finished adding.
		finished := flow.Pipe(visitBlocks(in, stage, uses, a.newWorker), a.step)
		return project.Apply(flow.Apply(finished, a.newBlockBuilder), stage)
	}
	return Step{apply, p.declare(uses, outputs)}, nil
}

func (p *compiledAggregation) declare(uses []*expr.Expr, outputs []expr.Named) plan.Step {
	step := plan.Step{Reads: plan.ReadsOf(uses, plan.DropsOthers), Order: plan.RestoresOrder, Results: p.describeResults()}
	step.Makes = func(in plan.Schema) []types.Field {
		var raw plan.Schema
		for i, t := range p.rawTypes(func(input int) types.Type { return p.inputs[input].Type(in.TypeOf) }) {
			raw.Fields = append(raw.Fields, types.Field{Name: p.raw.Names()[i], Type: t})
		}
		return fieldsOf(outputs, raw)
	}
	ordered := slices.ContainsFunc(p.calls, func(c call) bool { return c.Ordered })
	if ordered {
		step.Notes = []string{"some of its results depend on the order in which records are read"}
	}
	step.State, step.Updates, step.Key = plan.Groups, true, step.Results.Groups
	switch {
	case p.windowed():
		step.State, step.Updates, step.Key = plan.Windows, !p.Timing.RejectLate, slices.Concat([]string{WindowStart}, step.Key)
		if p.Session > 0 {
			step.State = plan.Sessions
		}
	case !ordered:
		step.Order = plan.IgnoresOrder
	}
	return step
}

// growingResult matches a result that is only a count or a maximum.
var growingResult = regexp.MustCompile(`^\s*(\w+)\s*=\s*(count|count_if|count_distinct|max)\([^()]*\)\s*$`)

func (p *compiledAggregation) describeResults() *plan.Results {
	r := resultsByKeys(p.keys)
	if p.windowed() {
		r.GroupReads = append(r.GroupReads, p.inputs[len(p.inputs)-1].Fields()...)
	}
	r.Reversible = p.Session == 0 && !slices.ContainsFunc(p.calls, func(c call) bool {
		_, reversible := c.New(c.fraction).(aggregate.Reversible)
		return !reversible
	})
	for _, item := range expr.SplitList(p.Agg) {
		if match := growingResult.FindStringSubmatch(item); match != nil {
			r.Grows = append(r.Grows, match[1])
		}
	}
	return r
}

// resultsByKeys describes results that have these keys.
func resultsByKeys(list []expr.Named) *plan.Results {
	r := new(plan.Results)
	for _, key := range list {
		r.Groups, r.GroupReads = append(r.Groups, key.Name), append(r.GroupReads, key.Fields()...)
		if !key.Assigned && slices.Equal(key.Fields(), []string{key.Name}) {
			r.Unchanged = append(r.Unchanged, key.Name)
		}
	}
	return r
}

// rawTypes returns the types of the fields of p.raw, given those of p.inputs.
func (p *compiledAggregation) rawTypes(typeOf func(input int) types.Type) (raw []types.Type) {
	for _, label := range p.labels {
		raw = append(raw, label.Type)
	}
	for i := range p.keys {
		raw = append(raw, typeOf(i))
	}
	return append(raw, p.resultTypes(typeOf)...)
}

func (p *compiledAggregation) windowed() bool { return p.Time != "" }

// compile compiles the aggregation. It returns the output fields, as expressions on the
// fields of p.raw.
func (p *compiledAggregation) compile() (outputs []expr.Named, err error) {
	if err := p.checkWindows(); err != nil {
		return nil, err
	}
	if p.GroupBy != "" {
		p.keys, err = expr.CompileList(p.GroupBy, p.locale)
		if err != nil {
			return nil, fmt.Errorf("--group-by: %w", err)
		}
	}
	p.inputs = inputsOf(p.keys)
	var results []expr.Named
	var callNames []string
	if p.Agg != "" || p.GroupBy == "" {
		results, callNames, err = p.compileCalls(p.locale)
		if err != nil {
			return nil, fmt.Errorf("--agg: %w", err)
		}
		p.identifyCalls(results, callNames)
	}
	var bounds []types.Field
	if p.windowed() {
		moment, err := expr.Compile(p.Time, p.locale)
		if err != nil {
			return nil, fmt.Errorf("--time: %w", err)
		}
		p.inputs = append(p.inputs, input{Named: expr.Named{Name: p.Time, Expr: moment}})
		bounds = []types.Field{{Name: WindowStart, Type: types.Of(types.Micros)}, {Name: WindowEnd, Type: types.Of(types.Micros)}}
	}
	p.addHiddenCalls()
	marks, keyNames := p.Revising.fields(), resultsByKeys(p.keys).Groups
	p.labels = slices.Concat(bounds, marks)
	p.raw = record.NewSchema(slices.Concat(namesOf(p.labels), keyNames, callNames, p.callIDs[len(callNames):])...)
	return slices.Concat(p.fields(namesOf(bounds)), p.fields(keyNames), results, p.fields(namesOf(marks))), p.checkResults(results)
}

func (p *compiledAggregation) fields(names []string) (list []expr.Named) {
	for _, name := range names {
		list = append(list, expr.Named{Name: name, Expr: expr.Field(name, p.locale)})
	}
	return list
}

func namesOf(fields []types.Field) (names []string) {
	for _, field := range fields {
		names = append(names, field.Name)
	}
	return names
}

func (p *compiledAggregation) addHiddenCalls() {
	p.firstTime, p.lastTime, p.records = -1, -1, -1
	if p.Session > 0 {
		p.firstTime = p.hiddenCall("#first", aggregate.Earliest, len(p.inputs)-1)
		p.lastTime = p.hiddenCall("#last", aggregate.Latest, len(p.inputs)-1)
	}
	if p.Intake.EmptiesGroups {
		p.records = p.hiddenCall("#records", aggregate.Functions["count"])
	}
}

// hiddenCall adds a call on some of p.inputs, and returns its index.
func (p *compiledAggregation) hiddenCall(id string, function aggregate.Function, arguments ...int) int {
	p.calls, p.callIDs = append(p.calls, call{Function: function, arguments: arguments}), append(p.callIDs, id)
	return len(p.calls) - 1
}

func (p *compiledAggregation) checkWindows() error {
	hasWindows, hasSessions := p.Windows.Size != 0, p.Session != 0
	switch {
	case !p.windowed() && !hasWindows && !hasSessions:
		return nil
	case !p.windowed():
		return errors.New("a window needs --time, to say when each record happened")
	case hasWindows && hasSessions:
		return errors.New("give either --window or --session")
	case hasSessions:
		return errors.Join(state.CheckGap(p.Session), p.Timing.Check())
	case !hasWindows:
		return errors.New("--time needs a --window, such as 1m")
	}
	return errors.Join(p.Windows.Check(), p.Timing.Check())
}

func expressionsOfInputs(inputs []input) (expressions []*expr.Expr) {
	for _, in := range inputs {
		expressions = append(expressions, in.Expr)
	}
	return expressions
}
