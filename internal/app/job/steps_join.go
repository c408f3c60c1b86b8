package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/internal/state"
)

func (p *Program) compileJoin(s spec.Step) (steps.Step, error) {
	keep := cmp.Or(steps.Keep(s.Keep), steps.KeepMatched)
	timing := timingOf(s)
	switch timed := s.Time != ""; {
	case s.Join == "" || s.On == "":
		return steps.Step{}, errors.New("give both --join INPUT and --on KEY, next to each other")
	case s.As == "" && keep != steps.KeepUnmatched:
		return steps.Step{}, errors.New("name the field that holds the other record, as in --as other")
	case timed != (s.Within != spec.Span{}):
		return steps.Step{}, errors.New("a join in time needs both --time FIELD and --within DURATION, next to it")
	case !timed && timing != state.Timing{}:
		return steps.Step{}, errors.New("--lateness, --idle, --late and --keep-windows need a --time and a --within")
	case !timed && keep != steps.KeepMatched && p.mode == Run:
		return steps.Step{}, fmt.Errorf("--keep %s must know how long a match can take: add --time and --within, or use replay", keep)
	case p.plan().Updates() && !p.writesOnce():
		return steps.Step{}, errors.New("with state, the step before this one gives a record again whenever it changes, so that would be joined twice: " +
			"put the join first, or use replay without --state")
	}
	if err := p.checkJoinInput(s); err != nil {
		return steps.Step{}, err
	}
	rules := state.JoinRules{From: s.Within.From, To: s.Within.To, Timing: timing}
	join, err := steps.CompileJoin(steps.Joining{On: string(s.On), Time: s.Time, As: s.As, Keep: keep, Rules: rules}, p.locale)
	if err != nil {
		return steps.Step{}, err
	}
	if other := p.named(s.Join); other != nil {
		other.joinReads = func() steps.FieldSet {
			return join.OtherFields(p.readAfter(slices.IndexFunc(p.steps, func(other step) bool { return other.Join == s.Join })))
		}
	}
	return join.Step(func(stage *flow.Stage) steps.JoinSetting {
		j := *flow.Shared[*Job](stage.Pipeline())
		i := slices.Index(j.stages, stage)
		read := j.program.readAfter(i)
		setting := steps.JoinSetting{
			Read: read, Flat: j.program.storesJoined(i), Deletes: j.program.joinDeletes(i), Reset: slices.Contains(p.spec.ResetSteps, stage.ID()),
		}
		if gathered := j.program.cluster.gathered; gathered != nil {
			setting.Other, setting.OneSource = gathered(i), true
		} else {
			setting.Other = j.readJoined(s, stage, join.OtherFields(read))
		}
		return setting
	}), nil
}

// joinedSources returns the paths and the NATS URLs of a step's other side, unless that is a named input.
func (p *Program) joinedSources(s spec.Step) (paths, subjects []string) {
	if s.Join == "" || p.named(s.Join) != nil {
		return nil, nil
	}
	return (&spec.Input{Paths: []string{s.Join}}).Sources()
}

func (p *Program) checkJoinInput(s spec.Step) error {
	if other := p.named(s.Join); other != nil && other.joinReads != nil {
		return fmt.Errorf("another join has the input %s already: declare it again under a second name", s.Join)
	} else if other != nil && s.JoinFormat != "" {
		return fmt.Errorf("the input %s has its own options: say format there, in place of join-format", s.Join)
	}
	paths, subjects := p.joinedSources(s)
	for _, list := range paths {
		if list == "-" && slices.Contains(p.spec.Input.Paths, "-") {
			return errors.New("standard input can be only one side of a join")
		}
		if err := p.locateFiles("read", list); err != nil {
			return err
		}
	}
	for _, url := range subjects {
		if s.JoinFormat == "" {
			return errors.New("say what the messages hold, as in --join-format jsonl")
		}
		if err := p.joinedSubject(url).Validate(); err != nil {
			return err
		}
	}
	return nil
}

// checkPlaces refuses to read a record's place after a join, which keeps only its fields.
func (p *Program) checkPlaces() error {
	first := slices.IndexFunc(p.steps, func(s step) bool { return s.is("join") })
	for _, place := range placeFields {
		if first >= 0 && slices.Contains(p.readAfter(first).Paths, place) {
			return inStep(p.steps[first].Step, fmt.Errorf("a joined record has no %s: copy it first, as in --set '%s = %[1]s'", place, place[1:]))
		}
	}
	return nil
}

// joinDeletes reports whether step i is an outer join that takes back an unmatched record when
// a late match comes. Only a table with a key can follow that, and no step with state.
func (p *Program) joinDeletes(i int) bool {
	s := p.steps[i]
	appends := func(o spec.Output) bool { return !o.IsTable() || o.Key == "" || o.OrderBy != "" || o.DeleteWhen != "" }
	return s.is("join") && s.Keep != "" && steps.Keep(s.Keep) != steps.KeepMatched && !p.writesOnce() && s.Late != "reject" &&
		!slices.ContainsFunc(p.spec.Outputs, appends) && !slices.ContainsFunc(p.steps[i+1:], step.stateful)
}

// planJoins has the mark of a record that is taken back reach the outputs, and notes where that cannot be.
func (p *Program) planJoins() (err error) {
	deletes := false
	for i := range p.steps {
		switch s := &p.steps[i]; {
		case p.joinDeletes(i):
			deletes, p.results.marks.Retracts = true, true
		case deletes && s.is("select"):
			s.compiled, err = steps.Select(string(s.Select)+", "+plan.DeletedField, p.locale)
		case !s.is("join") || s.Keep == "" || steps.Keep(s.Keep) == steps.KeepMatched || p.writesOnce():
		case s.Late == "revise":
			err = errors.New("--late revise cannot work, because only a table with a --key can delete an unmatched record, and no step with state can take one back")
		default:
			s.compiled.Notes = append(s.compiled.Notes, "a match for a record that was written as unmatched is rejected")
		}
		if err != nil {
			return inStep(p.steps[i].Step, err)
		}
	}
	return p.checkPlaces()
}

// storesJoined reports whether the other record of the join at step i reaches a step that stores
// records, and is then dropped, without being changed on its way.
func (p *Program) storesJoined(i int) (stored bool) {
	isOther := func(name string) bool { return record.Refers(name, p.steps[i].As) }
	for _, s := range p.steps[i+1:] {
		if s.compiled.Reads.Others == plan.DropsOthers {
			return stored
		}
		made := s.compiled.Made(plan.Schema{})
		if slices.ContainsFunc(slices.Concat(namesOfFields(made), s.compiled.Removes), isOther) {
			return false
		}
		stored = stored || s.is("sort", "top", "join", "shuffle")
	}
	return false
}

// readAfter returns the fields that are read after step i.
func (p *Program) readAfter(i int) (read steps.FieldSet) {
	for _, s := range p.plan()[i+1:] {
		read.Paths = append(read.Paths, s.Reads.Fields...)
		read.Paths = slices.DeleteFunc(read.Paths, func(path string) bool { return path == plan.DeletedField }) // which the join makes
		switch s.Reads.Others {
		case plan.DropsOthers:
			return read
		case plan.ReadsOthers:
			read.All = true
		}
	}
	read.All = true // by the outputs
	return read
}

func (p *Program) joinedSubject(url string) nats.Input {
	return nats.Input{URL: url, Connection: Connection(p.spec), OnGap: gapPolicies[p.spec.Input.OnGap]}
}

// joinedFiles returns the input for the files of a join's other side. Of the first input's options
// it has only those that say how files are watched.
func (p *Program) joinedFiles(paths []string) filesource.Input {
	first := p.files
	return filesource.Input{
		Paths: paths, Ignore: first.Ignore, Poll: first.Poll, Settle: first.Settle, Stall: first.Stall, NoEvents: first.NoEvents,
		OnChange: first.OnChange, KeepReceipts: first.KeepReceipts, GiveUp: first.GiveUp, MaxFile: first.MaxFile, Stores: first.Stores,
	}
}

// joinedFormat returns how the other side is decoded. It shares only its limits with the first input.
func (p *Program) joinedFormat(s spec.Step) format.Options {
	first := p.formats
	return format.Options{
		Format: s.JoinFormat, NoFooter: true,
		MaxRecord: first.MaxRecord, MaxFile: first.MaxFile, MaxColumns: first.MaxColumns, MaxDepth: first.MaxDepth, Log: p.log,
	}
}

// readJoined starts the stream of a join's other side.
func (j *Job) readJoined(s spec.Step, join *flow.Stage, needed steps.FieldSet) record.Stream {
	p := j.program
	if other := p.named(s.Join); other != nil {
		return j.inputs[slices.Index(p.inputs, other)].throughOwnSteps(func(in *Job) record.Stream {
			return in.read(nameAfter(join, other.files, other.subjects))
		}, join.ID())
	}
	decoder, _ := decode.New(p.joinedFormat(s)) // the first input has checked these options
	if !needed.All {
		decoder.Project(needed.Has, p.rejects != nil)
	}
	paths, urls := p.joinedSources(s)
	var subjects []nats.Input
	for _, url := range urls {
		subjects = append(subjects, p.joinedSubject(url))
	}
	before := len(j.Pipeline.Stages())
	files, subjects := nameAfter(join, p.joinedFiles(paths), subjects)
	records := j.startSources(decoder, files, subjects)
	for _, source := range j.Pipeline.Stages()[before:] {
		j.labels[source] = StageCounts{Role: Input, Detail: Shown(s.Join), Into: join.ID()}
	}
	return j.joined.measure(j.afterSources(records, "--"+join.ID(), decoder, files, j.Pipeline.Stages()[before]))
}

// nameAfter ties the progress of sources to the join whose other side they are, and has them
// watch if the first input does.
func nameAfter(join *flow.Stage, files filesource.Input, subjects []nats.Input) (filesource.Input, []nats.Input) {
	watch, subjects := join.Pipeline().Endless(), slices.Clone(subjects)
	files.Name, files.Watch = join.ID()+" files", watch
	for i := range subjects {
		subjects[i].Name, subjects[i].Watch = fmt.Sprintf("%s subject %d", join.ID(), i+1), watch
	}
	return files, subjects
}

// checkJoined lists and describes the other sides of joins.
func (c *checker) checkJoined(ctx context.Context) {
	for _, s := range c.steps {
		paths, subjects := c.joinedSources(s.Step)
		if paths != nil && paths[0] != "-" {
			c.showFiles(ctx, "joined", c.joinedFiles(paths), c.joinedFormat(s.Step))
		}
		for _, url := range subjects {
			c.showSubject(ctx, "joined", c.joinedSubject(url))
		}
	}
}
