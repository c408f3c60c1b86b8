package job

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/redo"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/operators"
)

// Options are what may differ between the jobs of one program.
type Options struct {
	// Store is nil for a job without state. The caller closes it.
	Store checkpoint.Store
	// Assignment, unless nil, has the job read these files, and end.
	Assignment *filesource.Assignment
	// Publish, if set, makes the job's output appear together with that of other jobs.
	Publish *filesink.DeferredPublish
	// Partitions, unless 0, is how many partitions of the job's shuffle this process runs. They
	// divide its cores, and its memory for buffers.
	Partitions int
	// BeforeStdout, if set, is called once, before records first go to standard output.
	BeforeStdout func()
}

// A Job is a pipeline, built and ready to run once.
type Job struct {
	Pipeline *flow.Pipeline
	// Files gives status and redo access to the file source. It is nil if there is none.
	Files *filesource.Control

	program *Program
	decoder *decode.Decoder
	sources []*flow.Stage
	stages  []*flow.Stage // one for each step
	sinks   []*flow.Stage // one for each output
	// labels have the Role, Kind and Detail of the stages that have any.
	labels map[*flow.Stage]StageCounts
	meters []*meter // one before the steps, and one after each
	// inputs are the jobs of the named inputs. They share this one's Pipeline, Files and labels.
	inputs []*Job
	// joined counts the records of the other sides of joins.
	joined meter
	// unrouted counts the records that passed every step and match no output's condition.
	unrouted atomic.Int64
	started  time.Time
	// redo is nil unless the job can send its rejects again. why is nil unless it follows one record.
	redo    *redo.Redo
	why     *follower
	causes  causes
	history history
}

// Build makes a job. Nothing is read or written until that runs.
func (p *Program) Build(options Options) (*Job, error) {
	j, err := p.newJob(options)
	if err != nil {
		return nil, err
	}
	if paths, _ := p.allSources(); len(paths) > 0 {
		j.Files = new(filesource.Control)
	}
	if options.Assignment == nil {
		j.prepareRedo()
	}
	records := j.applySteps(j.readInputs(func(reader *Job) record.Stream {
		input := reader.program.files
		if options.Assignment != nil {
			// The leader has already applied --since and --until, by its own clock.
			input.Assignment, input.Watch, input.Since, input.Until = options.Assignment, false, time.Time{}, time.Time{}
			if p.mode == Run {
				input.GiveUp = forEver
			}
		}
		return reader.read(input, reader.program.subjects)
	}))
	for i, output := range p.outputs {
		own := j.redo.Output(records, output.name, len(p.outputs))
		if output.where.Apply != nil {
			own = output.where.Apply(own, j.Pipeline.Stage("output where"))
		}
		own = p.forOutput(own, i)
		if output.standard && options.BeforeStdout != nil {
			own = beforeFirstRow(own, options.BeforeStdout)
		}
		stage := output.records(own, output.encoder, options.Publish)
		j.sinks, j.labels[stage] = append(j.sinks, stage), StageCounts{Role: Output, Detail: output.name}
	}
	if p.rejects != nil {
		stage := j.redo.Write(j.noteCauses(j.Pipeline.Rejects()), func(rejects flow.Stream[flow.Reject]) *flow.Stage {
			return p.rejects.rejects(rejects, codec.Rejects(), options.Publish)
		})
		j.labels[stage] = StageCounts{Role: Rejects, Detail: p.rejects.name}
	}
	return j, nil
}

func (p *Program) newJob(options Options) (*Job, error) {
	decoder, err := p.newDecoder()
	if err != nil {
		return nil, err
	}
	jobs := max(options.Partitions, 1)
	workers := (cmp.Or(p.spec.Workers, runtime.GOMAXPROCS(0)) + jobs - 1) / jobs
	j := &Job{program: p, decoder: decoder, started: time.Now(), labels: map[*flow.Stage]StageCounts{}, Pipeline: flow.New(flow.Options{
		Name: p.spec.Name, Store: options.Store, Workers: workers, Memory: p.memory().Divided(jobs), Log: p.log,
	})}
	for _, in := range p.inputs {
		own := &Job{program: in, Pipeline: j.Pipeline, labels: j.labels}
		own.decoder, err = in.newDecoder()
		if err != nil {
			return nil, err
		}
		j.inputs = append(j.inputs, own)
	}
	*flow.Shared[*Job](j.Pipeline) = j
	return j, nil
}

// newDecoder returns a decoder that leaves out what the steps do not need.
func (p *Program) newDecoder() (*decode.Decoder, error) {
	decoder, err := decode.New(p.formats)
	if err == nil {
		decoder.Project(planOf(p.route()).Columns(), cmp.Or(p.parent, p).rejects != nil)
		decoder.SkipUnless(p.conditions(), p.locale.Zone)
	}
	return decoder, err
}

func (j *Job) applySteps(records record.Stream) record.Stream {
	records = j.measure(records)
	for i, s := range j.program.steps {
		stage := j.Pipeline.Stage(j.program.stageID(s.Kind))
		j.stages = append(j.stages, stage)
		j.labels[stage] = StageCounts{Role: Step, Kind: s.Kind, Detail: cmp.Or(j.program.parent, j.program).literalMask.Replace(s.mainText())}
		records = j.applyStep(records, s, stage)
		if j.program.plan().Inflates(i) {
			records = steps.Split(records)
		}
		records = j.measure(records)
	}
	return j.countUnrouted(j.keepCurrencies(records))
}

func beforeFirstRow(records record.Stream, f func()) record.Stream {
	once := sync.OnceFunc(f)
	return operators.Map(records, func(block record.Block) record.Block {
		if len(block.Rows) > 0 {
			once()
		}
		return block
	})
}

// OnRecovered has f called once the job has finished what an earlier run left.
func (j *Job) OnRecovered(f func()) {
	j.sources[0].OnRecovered(func(context.Context) error {
		f()
		return nil
	})
}

// Run checks that the state suits the steps, and runs the pipeline.
func (j *Job) Run(ctx context.Context) (err error) {
	if err := j.keepHistory(ctx); err != nil {
		return err
	}
	defer j.program.totals.track(j)()
	defer func() { j.noteFailure(ctx, err) }()
	if j.Pipeline.Durable() {
		if err := cmp.Or(j.checkStepState(ctx), j.warnOfPendingRedo(ctx)); err != nil {
			return err
		}
	}
	return j.Pipeline.Run(ctx)
}
