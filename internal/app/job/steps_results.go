package job

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
)

// With state, an aggregate or a top writes a result again when it changes. This file decides how
// the steps after it and the outputs take that. Where they cannot, the windows that would cause it
// reject late records, and running results are refused.

// A role is what an aggregate or a top does about results that change.
type role struct {
	// final says that it rejects late records, and cause why, unless it was asked to.
	final bool
	cause string

	intake   steps.Intake
	revising steps.Revising
	// perWindow is the field by which a top is also per window.
	perWindow string
	// updates says that it writes results again, and removes that it may take one back for good.
	updates, removes bool
}

// A results is what is known of the records between two steps.
type results struct {
	// producer is the index of the aggregate or top that they come from, or -1.
	producer int
	key      []string
	fields   facts
	// repeatedBy is the kind of a step that may have made several records of one result, or "".
	repeatedBy string
	// updates says that they may replace earlier ones. revised lists the steps whose late records
	// cause that, and is empty for running results.
	updates bool
	revised []int
	// removes, unless "", says how a result may cease to exist.
	removes string
	// reordered says that a step with state has passed them on, which knows nothing of updates.
	reordered bool
	// inWindows says that each belongs to a window, and byWindow that they are written window by window.
	inWindows, byWindow bool

	// These are set after the last step.
	marks    steps.Revising
	selected bool // a --select names _revision
}

// A conflict is why a step or an output cannot take the updates that it gets.
type conflict struct {
	revised []int
	cause   string
}

func (c *conflict) Error() string { return c.cause }

// A resultPlanner gives a role to each aggregate and top of a chain of steps.
type resultPlanner struct {
	program *Program
	chain   []step
	roles   []role
	results
}

func (p *Program) planResults() (err error) {
	p.results, err = p.planChain(p.steps, true)
	return err
}

// planChain compiles the steps of a chain again, as their results need. toOutputs says that
// the chain ends at the outputs, and not at another step.
func (p *Program) planChain(chain []step, toOutputs bool) (results, error) {
	causes := map[int]string{}
	for {
		r := &resultPlanner{program: p, chain: chain, roles: make([]role, len(chain)), results: results{producer: -1, fields: facts{}}}
		for i, s := range chain {
			r.roles[i] = role{final: s.Late == "reject" || causes[i] != "", cause: causes[i]}
		}
		err := r.plan(toOutputs)
		c, isConflict := errors.AsType[*conflict](err)
		switch {
		case err == nil:
			return r.results, r.compile()
		case !isConflict:
			return results{}, err
		case len(c.revised) == 0:
			return results{}, inStep(chain[r.producer].Step, fmt.Errorf("with state, it gives a result again whenever that changes, but %s: "+
				"give it a --window, or use replay without --state", c.cause))
		}
		for _, i := range c.revised {
			if chain[i].Late == "revise" {
				return results{}, inStep(chain[i].Step, fmt.Errorf("--late revise cannot work, because %s", c.cause))
			}
			causes[i] = c.cause
		}
	}
}

func (r *resultPlanner) conflict(cause string) error { return &conflict{r.revised, cause} }

func (r *resultPlanner) plan(toOutputs bool) error {
	for i, s := range r.chain {
		if r.producer >= 0 && slices.Contains(s.compiled.Reads.Fields, plan.RevisionField) {
			r.askForRevision()
		}
		var err error
		switch {
		case s.compiled.Results != nil:
			err = r.produce(i)
		case s.stateful():
			r.pass(s)
			r.reordered = true
			// A sort only comes at the end of a run, which writes each window once.
			if len(r.revised) > 0 && (!s.is("sort") || s.compiled.Limits) {
				err = r.conflict(fmt.Sprintf("--%s cannot take a result back", s.Kind))
			}
		default:
			r.pass(s)
		}
		if err != nil {
			return err
		}
	}
	if !toOutputs && r.updates {
		return r.conflict("other records join its results")
	}
	return r.reachOutputs()
}

func (r *resultPlanner) askForRevision() {
	// A top that reads such a field before any result exists passes on that of its input.
	producer := r.chain[r.producer]
	first := slices.IndexFunc(r.chain, func(s step) bool { return s.compiled.Results != nil })
	if first < r.producer || !slices.Contains(producer.compiled.Reads.Fields, plan.RevisionField) {
		r.roles[r.producer].revising.Numbered = true
	}
}

// pass follows results through a step that makes none of its own.
func (r *resultPlanner) pass(s step) {
	switch {
	case s.compiled.Filter != nil && !r.fields.keeps(s.compiled.Filter):
		r.removes = "a revised result may no longer pass --where"
	case s.compiled.Repeats || s.is("join"):
		r.removes, r.repeatedBy = "a revised result may give other records in --"+s.Kind, s.Kind
	}
	r.selected = r.selected || s.is("select") && slices.Contains(s.compiled.Reads.Fields, plan.RevisionField)
	r.fields = r.fields.after(s)
}

// produce plans an aggregate or a top.
func (r *resultPlanner) produce(i int) (err error) {
	s, own := r.chain[i], &r.roles[i]
	window, hasWindow := r.fields.find(func(f fieldFacts) bool { return f.bound != "" })
	if s.is("top") && r.inWindows {
		if !hasWindow {
			return inStep(s.Step, errors.New("after a window it is per window, so keep window_start in the steps between"))
		}
		if !slices.Contains(s.compiled.Results.Unchanged, window.name) {
			own.perWindow = window.name
		}
		s.compiled, err = r.program.compileTop(s.Step, own)
		if err != nil {
			return inStep(s.Step, err)
		}
	}
	next := results{producer: i, key: s.compiled.Key, fields: r.fields.through(s), updates: !r.program.writesOnce()}
	window, next.inWindows = next.fields.find(func(f fieldFacts) bool { return f.bound != "" })
	if hasWindows(s.Step) {
		next.updates, next.byWindow = next.updates && !own.final, s.Window != ""
		if next.updates {
			next.revised = []int{i}
		}
		if s.Window == "" {
			next.removes = "a late record may merge two sessions, or move the start of one"
		}
	}
	if !r.program.writesOnce() && r.producer >= 0 {
		err = r.link(s, own, &next, window)
	}
	if err == nil {
		own.updates, own.removes, r.results = next.updates, next.removes != "", next
	}
	return err
}

// link decides how a step takes the changes of the results before it.
func (r *resultPlanner) link(s step, own *role, next *results, window fieldFacts) error {
	earlier, declared := &r.roles[r.producer], s.compiled.Results
	sameWindow := r.byWindow && next.inWindows && !hasWindows(s.Step) && !r.reordered
	if !r.updates && (!sameWindow || !s.is("top")) {
		return nil
	}
	removes := r.removes
	if !r.fields.stable(declared.GroupReads) {
		removes = fmt.Sprintf("a revised result may leave its group in --%s", s.Kind)
	}
	if len(next.key) == 0 && s.is("agg") {
		removes = "" // its one result always exists
	}
	restate := func() {
		own.intake.Restated = earlier.intake.Restated
		if own.intake.Restated == nil {
			own.intake.Restated = new(steps.Restatement)
			earlier.revising.Restates = own.intake.Restated
		}
	}
	running := len(r.revised) == 0
	switch {
	case r.reordered:
		return r.conflict(fmt.Sprintf("--%s would count twice what comes through the step with state before it", s.Kind))
	case sameWindow:
		restate()
		*own.intake.Restated = steps.Restatement{Window: window.name, ByEnd: window.bound == steps.WindowEnd}
		next.updates, next.byWindow = r.updates, true
	case hasWindows(s.Step) && (running || own.final):
		return r.conflict("the window after it would count twice")
	case declared.Reversible:
		earlier.revising.Retracts = true
		own.intake = steps.Intake{TakesBack: true, EmptiesGroups: removes != ""}
	case running:
		restate()
	default:
		return r.conflict(fmt.Sprintf("--%s cannot take a result back, unless it stays within each window or has only count, sum and avg", s.Kind))
	}
	maps.DeleteFunc(next.fields, func(_ string, field fieldFacts) bool { return field.grows })
	next.revised, next.removes = slices.Concat(r.revised, next.revised), removes
	return nil
}

// reachOutputs decides what the outputs need of the last results.
func (r *resultPlanner) reachOutputs() error {
	if r.producer < 0 {
		return nil
	}
	last, removes := &r.roles[r.producer], r.removes
	for _, o := range r.program.spec.Outputs {
		condition, err := expr.Compile(o.Where, r.program.locale)
		if o.Where == "" || err != nil { // compileOutputs reports that
			continue
		}
		if slices.Contains(condition.Fields(), plan.RevisionField) {
			r.askForRevision()
		}
		if !r.fields.keeps(condition) {
			removes = "a revised result may no longer pass an output's where"
		}
	}
	appends := !r.program.outputsUpdate()
	switch {
	case !r.updates || removes == "":
	case len(r.revised) > 0 && (appends || r.reordered), appends && last.removes:
		return r.conflict(removes + ", and only a table can delete a row")
	case !r.reordered && slices.ContainsFunc(r.program.spec.Outputs, spec.Output.IsTable):
		last.revising.Retracts = true
	}
	last.revising.Numbered = last.revising.Numbered || appends && len(r.revised) > 0
	r.marks = last.revising
	return nil
}

// compile compiles the steps whose roles are now known.
func (r *resultPlanner) compile() error {
	var carried []string // the fields that a --select must keep
	for i, s := range r.chain {
		var err error
		switch {
		case s.compiled.Results != nil:
			s.compiled, err = r.compileRole(i)
			carried = r.roles[i].revising.Names()
		case s.is("select") && len(carried) > 0:
			list, made := string(s.Select), namesOfFields(s.compiled.Made(plan.Schema{}))
			for _, name := range carried {
				if !slices.Contains(made, name) {
					list += ", " + name
				}
			}
			s.compiled, err = steps.Select(list, r.program.locale)
		default:
			carried = slices.DeleteFunc(carried, func(name string) bool { return slices.Contains(s.compiled.Removes, name) })
		}
		if err != nil {
			return inStep(s.Step, err)
		}
		r.chain[i] = s
	}
	return nil
}

func (r *resultPlanner) compileRole(i int) (compiled steps.Step, err error) {
	s, own := r.chain[i], r.roles[i]
	link, revising := own.intake.Restated, own.revising
	if link != nil {
		own.revising = steps.Revising{}
	}
	if s.is("top") {
		compiled, err = r.program.compileTop(s.Step, &own)
	} else {
		compiled, err = r.program.compileAggregate(s.Step, &own)
	}
	if err != nil {
		return compiled, err
	}
	isLast := !slices.ContainsFunc(r.roles[i+1:], func(later role) bool { return later.intake.Restated == link })
	if link != nil && isLast {
		compiled = steps.Changes(compiled, link, revising)
	}
	if !r.program.writesOnce() {
		compiled.Updates = own.updates
	}
	switch {
	case own.cause != "":
		compiled.Notes = append(compiled.Notes, "with state, late records are rejected, because "+own.cause)
	case own.final:
		compiled.Notes = append(compiled.Notes, "late records are rejected")
	}
	return compiled, nil
}

// updates reports whether a result may replace an earlier one with the same resultKey.
func (p *Program) updates() bool { return p.results.updates }

// deletes reports whether a table's records have plan.DeletedField.
func (p *Program) deletes() bool { return p.results.marks.Retracts }

// resultKey returns the fields that identify a result at the outputs. There are none if there is
// only one result, or no aggregate or top.
func (p *Program) resultKey() ([]string, error) {
	if r := &p.results; r.producer >= 0 && r.repeatedBy != "" {
		return nil, fmt.Errorf("a result's key no longer identifies a record after --%s", r.repeatedBy)
	}
	return p.results.fields.keyOf(p.results.key)
}

// forOutput returns the records as output i takes them.
func (p *Program) forOutput(records record.Stream, i int) record.Stream {
	isTable, r := p.spec.Outputs[i].IsTable(), &p.results
	var without []string
	if r.marks.Numbered && !r.selected && (isTable || len(r.revised) == 0) {
		without = append(without, plan.RevisionField)
	}
	if r.marks.Retracts && !isTable {
		without = append(without, plan.DeletedField)
	}
	if without == nil {
		return records
	}
	return steps.ForOutput(records, records.Pipeline().Stage("output fields"), isTable, without)
}
