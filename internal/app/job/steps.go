package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
)

// A step is a compiled spec.Step. Its stage is named after its kind, and numbered only
// among the steps of that kind. So a stateful step keeps its state when other steps come and go.
type step struct {
	spec.Step
	compiled steps.Step
}

func (s step) is(kinds ...string) bool { return slices.Contains(kinds, s.Kind) }
func (s step) stateful() bool          { return s.compiled.State.Saved() }

// filters reports whether the records that the step does not pass on count as filtered.
func (s step) filters() bool { return s.is("where", "distinct", "sort", "limit") }

// reshapes reports whether the step combines or splits records, so that the numbers
// of records in and out do not add up.
func (s step) reshapes() bool { return s.is("agg", "explode", "join", "top") }

func (p *Program) compileSteps() error {
	for rest := p.spec.Steps; len(rest) > 0; rest = rest[1:] {
		s := rest[0]
		if s.Kind == "sort" && len(rest) > 1 && rest[1].Kind == "limit" && rest[1].Limit > 0 {
			s.Limit, rest = rest[1].Limit, rest[1:] // the sort then keeps only that many rows
		}
		if s.Kind == "join" && p.parent != nil {
			return inStep(s, errors.New("a join belongs among the pipeline's steps, and not among those of one input"))
		}
		compiled, err := p.compileStep(s)
		if err != nil {
			return inStep(s, err)
		}
		p.steps = append(p.steps, step{s, compiled})
	}
	return p.compileTypes()
}

// inStep puts a step's place in its YAML file, and its flag, before an error.
func inStep(s spec.Step, err error) error {
	if !strings.HasPrefix(err.Error(), "--") {
		err = fmt.Errorf("--%s: %w", s.Kind, err)
	}
	if s.Place != "" {
		err = fmt.Errorf("%s: %w", s.Place, err)
	}
	return err
}

func (p *Program) compileStep(s spec.Step) (steps.Step, error) {
	switch s.Kind {
	case "where":
		return steps.Where(s.Where, p.locale)
	case "require":
		return steps.Require(s.Require, p.locale)
	case "set":
		return steps.Set(string(s.Set), p.locale)
	case "select":
		return steps.Select(string(s.Select), p.locale)
	case "drop":
		return steps.Drop(string(s.Drop))
	case "explode":
		return steps.Explode(string(s.Explode), p.locale)
	case "parse":
		return steps.Parse(s.Parse, p.parseOptions())
	case "lookup":
		return p.compileLookup(s)
	case "agg":
		return p.compileAggregate(s, &role{final: true}) // planResults lets its windows be revised
	case "distinct":
		return p.compileDistinct(s)
	case "join":
		return p.compileJoin(s)
	case "top":
		return p.compileTop(s, new(role))
	case "sort":
		if p.mode == Run {
			return steps.Step{}, errors.New("a sort needs the end of the input, which run never reaches: use replay")
		}
		return steps.Sort(string(s.Sort), s.Limit, p.locale)
	case "limit":
		return steps.Limit(s.Limit)
	}
	return steps.Step{}, errors.New("there is no such step")
}

func (p *Program) compileDistinct(s spec.Step) (steps.Step, error) {
	switch {
	case s.Distinct == "":
		return steps.Step{}, errors.New("--within needs a --distinct or a --join next to it")
	case s.Within.Ends:
		return steps.Step{}, errors.New("--within of a --distinct is one duration, such as 7d")
	case s.Time != "" && s.Within.To == 0:
		return steps.Step{}, errors.New("--time needs a --within, such as 7d, for which a key is remembered")
	case s.Time != "":
		return steps.DistinctInTime(string(s.Distinct), s.Time, s.Within.To, s.KeepWindows.ZeroAs(time.Nanosecond), p.locale)
	case s.KeepWindows != spec.Duration{}:
		return steps.Step{}, errors.New("--keep-windows needs a --time and a --within")
	}
	return steps.Distinct(string(s.Distinct), s.Within.To, p.locale)
}

func (p *Program) compileLookup(s spec.Step) (steps.Step, error) {
	if s.Lookup == "" || s.On == "" {
		return steps.Step{}, errors.New("give both --lookup FILE and --on KEY, next to each other")
	}
	if err := p.locateFiles("read", s.Lookup); err != nil {
		return steps.Step{}, err
	}
	decoder, err := decode.New(format.Options{NoFooter: true, Log: p.log})
	if err != nil {
		return steps.Step{}, err
	}
	files := func() filesource.Input {
		watched := p.files // which is compiled after the steps
		return filesource.Input{
			Paths: []string{s.Lookup}, Stores: p.stores, GiveUp: watched.GiveUp,
			Poll: watched.Poll, Settle: watched.Settle, Stall: watched.Stall, NoEvents: watched.NoEvents,
		}
	}
	table := func(pipeline *flow.Pipeline) record.Stream { return filesource.From(pipeline, decoder, files()) }
	watch := func(ctx context.Context, read func(unchanged func() bool) error) error {
		return filesource.Versions(files())(ctx, read)
	}
	report := func(err error) { cmp.Or(p.parent, p).Warn("the table "+Shown(s.Lookup), err) }
	return steps.ReloadingLookup(table, string(s.On), p.locale, watch, report)
}

// plan returns what the steps declare.
func (p *Program) plan() plan.Plan { return planOf(p.steps) }

func planOf(chain []step) plan.Plan {
	declared := make(plan.Plan, len(chain))
	for i, s := range chain {
		declared[i] = s.compiled.Step
	}
	return declared
}

// planInput tells the file source what the plan lets it skip and mix.
func (p *Program) planInput() error {
	p.files.Partitions, p.files.Interleave = planOf(p.route()).Folders(), p.ignoresOrder()
	return nil
}

// conditions returns what a reader may test against the statistics of a file.
func (p *Program) conditions() (conditions []format.Condition) {
	for _, c := range planOf(p.route()).Comparisons() {
		conditions = append(conditions, format.Condition{Column: c.Field, Operator: format.Operator(c.Operator), Constant: c.Constant})
	}
	return conditions
}

// ignoresOrder reports whether the result is the same if the records of several files mix.
func (p *Program) ignoresOrder() bool {
	order := planOf(p.route()).Order()
	if p.atomic() {
		return order != plan.NeedsOrder
	}
	// Across checkpoints the files cannot be put back in order. In run, the order then decides
	// only which commit a change falls in, and that depends on timing anyway.
	return p.mode == Run && order == plan.IgnoresOrder
}
