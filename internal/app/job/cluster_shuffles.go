package job

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
)

const (
	defaultPartitions = 16
	// MaxPartitions limits --partitions.
	MaxPartitions = 1000
	// ShuffleLine starts the lines of a Definition that the partitions' states depend on.
	ShuffleLine = "shuffle "
)

// A Shuffle divides the records among partitions, by the key of a step with state. Each partition
// runs that step, and those after it up to the next Shuffle.
type Shuffle struct {
	Partitions int
	// Joins says that the other side of a join is shuffled to these partitions too.
	Joins bool

	// step is the index of the step, and key is its key as it was written.
	step int
	key  string
	// combiner is nil if whole records are shuffled.
	combiner *steps.Combiner
}

// clusterPlan is how a cluster divides a program.
type clusterPlan struct {
	shuffles []Shuffle
	// gathered is set in the program of a partition. It returns the other side of the join with an index.
	gathered func(join int) record.Stream
}

// Shuffles returns the program's shuffles, in order. There are none if no step has state.
func (p *Program) Shuffles() []Shuffle { return p.cluster.shuffles }

// FollowsEventTime reports whether results are written as event time passes.
func (p *Program) FollowsEventTime() bool {
	return p.mode == Run && slices.ContainsFunc(p.steps, func(s step) bool { return s.Time != "" })
}

// planShuffles puts a shuffle before each step with state that can take its input from one.
func (p *Program) planShuffles() error {
	switch n := p.spec.Partitions; {
	case p.spec.Cluster == "" && n != 0:
		return errors.New("--partitions is only for a --cluster")
	case p.spec.Cluster == "":
		return nil
	case n < 0 || n > MaxPartitions:
		return fmt.Errorf("--partitions must be from 1 to %d", MaxPartitions)
	}
	for i, s := range p.steps {
		if !s.stateful() {
			continue
		}
		if err := p.checkShareable(s); err != nil {
			return inStep(s.Step, err)
		}
		if err := p.addToShuffles(i); err != nil {
			return inStep(s.Step, err)
		}
	}
	for _, shuffle := range p.cluster.shuffles {
		notes := &p.steps[shuffle.step].compiled.Notes
		*notes = append(slices.Clone(*notes), "the cluster "+shuffle.describe())
	}
	return nil
}

func (p *Program) checkShareable(s step) error {
	if s.compiled.State == steps.PartialLines {
		return errors.New("it joins lines that may be in two files, which workers read apart: run it without --cluster")
	}
	if paths, subjects := p.joinedSources(s.Step); len(subjects) > 0 || slices.Contains(paths, "-") {
		return errors.New("a cluster shares files and objects: join NATS or standard input without --cluster")
	}
	return nil
}

// wallClock matches a key that would differ from one evaluation to the next.
var wallClock = regexp.MustCompile(`\bnow\s*\(`)

// addToShuffles gives step i a shuffle of its own, or runs it in the one partition of the last.
func (p *Program) addToShuffles(i int) (err error) {
	s := p.steps[i]
	own := Shuffle{step: i, key: string(cmp.Or(s.GroupBy, s.Per, s.Distinct, s.On)), Partitions: 1, Joins: s.is("join")}
	// In run, a late record must be rejected whole, and only its partition knows that it is late.
	if s.is("agg") && (p.mode == Replay || !hasWindows(s.Step)) {
		own.combiner, err = p.newCombiner(s.Step)
	}
	if own.key != "" && (own.combiner != nil || !wallClock.MatchString(own.key)) {
		own.Partitions = cmp.Or(p.spec.Partitions, defaultPartitions)
	}
	all := &p.cluster.shuffles
	if n := len(*all); n > 0 && (!p.canShuffleBefore(i) || own.Partitions == 1 && (*all)[n-1].Partitions == 1) {
		last := &(*all)[n-1]
		last.Partitions, last.Joins = 1, last.Joins || own.Joins
	} else {
		*all = append(*all, own)
	}
	return err
}

// canShuffleBefore reports whether the records that reach step i lose nothing in a shuffle.
func (p *Program) canShuffleBefore(i int) bool {
	cut := *p
	cut.steps = slices.Insert(slices.Clone(p.steps), i, shuffleStep(nil))
	for k, earlier := range p.steps[:i] {
		// A step must be beside the one whose results it takes back, or computes afresh.
		if p.mode == Run && earlier.compiled.Results != nil && (earlier.compiled.Updates || p.steps[i].compiled.Results != nil) {
			return false
		}
		// The other record of a join would become JSON, in which its cells and times are text.
		isOther := func(path string) bool { return record.Refers(path, earlier.As) }
		dropped := p.plan()[k:i].Columns() != nil
		if earlier.is("join") && !dropped && !cut.storesJoined(k) && slices.ContainsFunc(p.readAfter(i-1).Paths, isOther) {
			return false
		}
	}
	return true
}

func shuffleStep(apply func(record.Stream, *flow.Stage) record.Stream) step {
	return step{Step: spec.Step{Kind: "shuffle"}, compiled: steps.Step{Apply: apply, Step: plan.Step{Reads: plan.Reads{Others: plan.PassesOthers}}}}
}

func (s Shuffle) describe() string {
	carried := "its records"
	if s.combiner != nil {
		carried = "partial results"
	}
	if s.Partitions == 1 {
		return "sends " + carried + " to one partition"
	}
	return fmt.Sprintf("divides %s among %d partitions", carried, s.Partitions)
}

// shuffleLines describes what the partitions' states, and the records on their way there, depend on.
func (p *Program) shuffleLines() (lines []string) {
	for _, shuffle := range p.cluster.shuffles {
		s := p.steps[shuffle.step]
		line := fmt.Sprintf("%sfor --%s by [%s], %d partitions", ShuffleLine, s.Kind, normalized(shuffle.key), shuffle.Partitions)
		if shuffle.combiner != nil {
			line += ", of " + normalized(strings.Join([]string{string(s.Agg), s.Time, s.Window}, ";")) + s.Session.String()
		}
		lines = append(lines, line)
	}
	for i, s := range p.steps {
		if s.is("join") {
			lines = append(lines, fmt.Sprintf("%s%d has --join --on [%s]", ShuffleLine, p.shuffleOf(i)+1, normalized(string(s.On))))
		}
	}
	return lines
}

// shuffleOf returns the index of the shuffle whose partitions run step i, or -1 if the readers of files do.
func (p *Program) shuffleOf(i int) int {
	if next := slices.IndexFunc(p.cluster.shuffles, func(s Shuffle) bool { return s.step > i }); next >= 0 {
		return next - 1
	}
	return len(p.cluster.shuffles) - 1
}
