package job

import (
	"cmp"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/operators"
)

// Each job of a cluster runs one part of the program: the steps before the first shuffle, or those
// after one. A part is a copy of the program in which the other steps do nothing.
//
// The inputs of a cluster are numbered. Input 0 is the pipeline's own, and the other side of each
// join follows. In a shuffle, that number is the side.

// An Exchange carries one job's records to and from the shuffles.
type Exchange interface {
	// Receive starts the stream of what was sent to the job's partition.
	Receive(*flow.Pipeline) flow.Stream[[]byte]
	// Send ends a stream in the shuffle with an index.
	Send(parcels flow.Stream[steps.Parcel], shuffle int)
}

// joins returns the indexes of the steps that are joins.
func (p *Program) joins() (indexes []int) {
	for i, s := range p.steps {
		if s.is("join") {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// Assigners returns what finds the files of each input.
func (p *Program) Assigners() (all []*filesource.Assigner) {
	for input := range 1 + len(p.joins()) {
		all = append(all, filesource.NewAssigner(p.Reader(input, nil).files, p.log))
	}
	return all
}

// Reader returns the part that reads the files of an input.
func (p *Program) Reader(input int, x Exchange) *Program {
	if input == 0 {
		return p.part(-1, x)
	}
	i := p.joins()[input-1]
	join, shuffle := p.compiledJoin(i), p.shuffleOf(i)
	part, needed := *p, join.OtherFields(p.readAfter(i))
	paths, _ := p.joinedSources(p.steps[i].Step)
	part.files, part.formats = p.joinedFiles(paths), p.joinedFormat(p.steps[i].Step)
	part.files.Watch = p.mode == Run
	scattering := p.scattering(shuffle, join.ShuffleKey(state.Right))
	scattering.Side, scattering.SharesTime = input, scattering.SharesTime && p.cluster.shuffles[shuffle].step == i
	send := shuffleStep(func(in record.Stream, stage *flow.Stage) record.Stream {
		return sendTo(x, shuffle, steps.ScatterRows(in, stage, scattering))
	})
	if !needed.All {
		scattering.Needs, send.compiled.Reads = needed.Has, plan.Reads{Fields: needed.Paths, Others: plan.DropsOthers}
	}
	part.steps = []step{send}
	return &part
}

// Partition returns the part that a partition of a shuffle runs. It is to be assigned no files.
func (p *Program) Partition(shuffle int, x Exchange) *Program { return p.part(shuffle, x) }

// Outputs returns a part without steps, which is for what the outputs do as they open.
func (p *Program) Outputs() *Program { return p.part(len(p.cluster.shuffles)+1, nil) }

// part returns the part that follows a shuffle, or that reads the files if own is -1.
func (p *Program) part(own int, x Exchange) *Program {
	part := *p
	part.steps = nil
	for i, s := range p.steps {
		shuffle := p.shuffleOf(i)
		if shuffle >= 0 && p.cluster.shuffles[shuffle].step == i {
			switch shuffle {
			case own:
				part.steps = append(part.steps, part.receiver(len(part.steps)+1, x))
			case own + 1:
				part.steps = append(part.steps, p.sender(shuffle, x))
			default:
				part.steps = append(part.steps, shuffleStep(passOn))
			}
		}
		if shuffle != own {
			s.compiled.Apply = passOn
		}
		part.steps = append(part.steps, s)
	}
	return &part
}

func passOn(in record.Stream, _ *flow.Stage) record.Stream { return in }

// receiver returns the step that brings a partition its records. They are for the step at index next.
func (p *Program) receiver(next int, x Exchange) step {
	return shuffleStep(func(in record.Stream, stage *flow.Stage) record.Stream {
		j, frames := *flow.Shared[*Job](stage.Pipeline()), x.Receive(stage.Pipeline())
		gather := func(side int) record.Stream {
			return steps.Gather(frames, side, func() *flow.Stage { return j.stages[next] })
		}
		p.cluster.gathered = func(join int) record.Stream { return gather(1 + slices.Index(p.joins(), join)) }
		return operators.Merge(in, gather(0))
	})
}

// sender returns the step that sends its records to a shuffle, and passes none on.
func (p *Program) sender(shuffle int, x Exchange) step {
	to := p.cluster.shuffles[shuffle]
	return shuffleStep(func(in record.Stream, stage *flow.Stage) record.Stream {
		if to.combiner != nil {
			return sendTo(x, shuffle, to.combiner.ScatterGroups(in, stage, to.Partitions))
		}
		scattering := p.scattering(shuffle, p.shuffleKey(to))
		scattering.Needs = p.plan()[to.step:].Columns()
		return sendTo(x, shuffle, steps.ScatterRows(in, stage, scattering))
	})
}

func sendTo(x Exchange, shuffle int, parcels flow.Stream[steps.Parcel]) record.Stream {
	x.Send(parcels, shuffle)
	return steps.WithoutRecords(parcels)
}

func (p *Program) scattering(shuffle int, key steps.ShuffleKey) steps.Scattering {
	n := p.cluster.shuffles[shuffle].Partitions
	return steps.Scattering{Key: key, Partitions: n, KeepsRaw: p.rejects != nil, SharesTime: p.mode == Run && n > 1}
}

func (p *Program) shuffleKey(s Shuffle) steps.ShuffleKey {
	if p.steps[s.step].is("join") {
		return p.compiledJoin(s.step).ShuffleKey(state.Left)
	}
	key, _ := steps.CompileShuffleKey(s.key, p.steps[s.step].Time, p.locale) // the step has compiled both
	return key
}

// compiledJoin returns what the join at step i evaluates and reads.
func (p *Program) compiledJoin(i int) *steps.CompiledJoin {
	s := p.steps[i]
	joining := steps.Joining{On: string(s.On), Time: s.Time, As: s.As, Keep: cmp.Or(steps.Keep(s.Keep), steps.KeepMatched)}
	join, _ := steps.CompileJoin(joining, p.locale) // the step has compiled it
	return join
}
