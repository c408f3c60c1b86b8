// Package flow is streamer's engine: typed streams of batches, run by parallel
// workers in order, with backpressure and exactly-once checkpoints.
//
// Build a Pipeline from sources (From), steps (Apply, Serial, Pipe) and sinks
// (To), then Run it. The operators and connectors packages are written with
// these few calls, and are what most programs use.
package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
)

// stopGrace is how long a pipeline that was asked to stop waits for its last commit.
const stopGrace = 20 * time.Second

// Options configure a pipeline. The zero value works.
type Options struct {
	// Name tells this pipeline's output from that of others. The default is "default".
	Name string
	// Store keeps checkpoints, so that a new run resumes where the last one
	// ended. Without it every run starts from the beginning. The caller closes it.
	Store checkpoint.Store
	// Workers is how many batches are worked on at once. The default uses every core.
	Workers int
	// Interval is the longest that data waits for a checkpoint. The default is 1 s.
	Interval time.Duration
	// MaxMemory limits the bytes of operator state in memory. The rest goes to disk. Zero means no limit.
	MaxMemory int64
	// Memory, if set, replaces MaxMemory with a budget that several pipelines can share.
	Memory *Memory
	// Log receives progress and warnings. The default discards them.
	Log *zap.Logger
}

// A Pipeline is a graph of streams. Build it on one goroutine, then Run it once.
type Pipeline struct {
	Stats Stats

	options Options
	store   checkpoint.Store
	endless bool
	started atomic.Bool

	stages              []*Stage
	stageIDs            map[string]int
	links               []*link
	inlets              []*inlet
	shared              map[reflect.Type]any
	newWorkers          []func() hook
	onOpen, onRecovered []hook
	onClose             []func() error
	annotators          []func(Phase, checkpoint.Delta)

	rejects        Stream[Reject]
	rejectsOfSinks []Stream[Reject]
	unlogged       atomic.Int64
	failedSinceLog atomic.Int64
	firstUnlogged  atomic.Pointer[Reject]

	schedule  *schedule
	inFlight  batchCounter
	fileOrder atomic.Uint64

	deltaMu sync.Mutex
	delta   checkpoint.Delta
}

// New returns an empty pipeline.
func New(options Options) *Pipeline {
	options.Name = cmp.Or(options.Name, "default")
	options.Interval = cmp.Or(options.Interval, time.Second)
	options.Log = cmp.Or(options.Log, zap.NewNop())
	if options.Workers <= 0 {
		options.Workers = runtime.GOMAXPROCS(0)
	}
	options.Memory = cmp.Or(options.Memory, NewMemory(options.MaxMemory))
	options.MaxMemory = options.Memory.Limit()
	p := &Pipeline{
		options: options, store: options.Store, schedule: newSchedule(options.Interval),
		stageIDs: map[string]int{}, shared: map[reflect.Type]any{}, delta: checkpoint.Delta{},
	}
	p.onClose = append(p.onClose, p.releaseMemory)
	if p.store == nil {
		p.store = checkpoint.Transient()
		p.onClose = append(p.onClose, p.store.Close)
	}
	return p
}

// Options returns the pipeline's options, with defaults filled in.
func (p *Pipeline) Options() Options { return p.options }

// Store returns the pipeline's store, which is transient unless it is Durable.
func (p *Pipeline) Store() checkpoint.Store { return p.store }

// Durable reports whether checkpoints outlive the run.
func (p *Pipeline) Durable() bool { return p.options.Store != nil }

// Atomic reports whether the run commits only once, at its end: it is not
// durable and has no endless source. The answer is final once Run is called.
func (p *Pipeline) Atomic() bool { return !p.Durable() && !p.endless }

// Endless reports whether a source may wait for input for ever. The answer is
// final once Run is called.
func (p *Pipeline) Endless() bool { return p.endless }

// Stages returns the stages in the order in which they were added.
func (p *Pipeline) Stages() []*Stage { return p.stages }

// NextFileOrder returns the Order of the next File that a source begins.
func (p *Pipeline) NextFileOrder() uint64 { return p.fileOrder.Add(1) }

// Run runs the pipeline until its input ends, ctx ends or something fails, and
// leaves no goroutine behind.
//
// When ctx ends, an atomic pipeline commits nothing, and any other commits what
// it has read. Run then returns nil if a source is endless, else ctx's error.
func (p *Pipeline) Run(ctx context.Context) (err error) {
	if p.started.Swap(true) {
		return errors.New("a pipeline runs only once: attach all of its sinks first, or build a new one")
	}
	defer func() {
		for _, closeStage := range slices.Backward(p.onClose) {
			err = cmp.Or(err, Guard(closeStage))
		}
	}()
	p.connectRejects()
	if len(p.rejectsOfSinks) == 0 || slices.ContainsFunc(p.links, func(l *link) bool { return l.wanted.Load() == 0 }) {
		return errors.New("every stream must lead from a source to a sink, and one sink must be free of rejects")
	}
	var workers []hook
	err = Guard(func() error {
		if err := p.recover(ctx); err != nil {
			return err
		}
		for _, newWorker := range p.newWorkers {
			for range p.options.Workers {
				workers = append(workers, newWorker())
			}
		}
		return nil
	})
	switch {
	case err == nil:
		return p.work(ctx, workers)
	case p.endless && errors.Is(err, ctx.Err()):
		return nil
	}
	return err
}

func (p *Pipeline) work(stop context.Context, workers []hook) error {
	parent := stop
	if !p.Atomic() {
		// Only the sources see a request to stop; all else goes on to the last commit.
		parent = context.WithoutCancel(stop)
	}
	running, abort := context.WithCancelCause(parent)
	defer abort(nil)
	reading, stopReading := context.WithCancel(running)
	defer stopReading()

	var all sync.WaitGroup
	start := func(ctx context.Context, task hook) {
		all.Go(func() { supervise(abort, func() error { return task(ctx) }) })
	}
	p.schedule.start(p.inlets, p.Atomic())
	for _, work := range workers {
		start(running, work)
	}
	for _, inlet := range p.inlets {
		start(reading, func(ctx context.Context) error {
			if err := inlet.read(ctx); err != nil {
				return err
			}
			p.schedule.ended(inlet, stop.Err() == nil && ctx.Err() == nil)
			return nil
		})
	}
	start(running, func(ctx context.Context) error {
		if await(ctx, stop.Done()) != nil {
			return nil
		}
		stopReading()
		select {
		case <-time.After(stopGrace):
			return fmt.Errorf("stopped with a commit unfinished after %v; the next run with this state completes it", stopGrace)
		case <-ctx.Done():
			return nil
		}
	})
	finished := false
	start(running, func(ctx context.Context) error {
		err := p.checkpoints(ctx, start)
		finished = err == nil
		return cmp.Or(err, context.Canceled) // either way the workers are done
	})
	all.Wait()

	switch {
	case !finished:
		return context.Cause(running)
	case !p.endless && p.schedule.interrupted:
		return context.Cause(stop)
	}
	return nil
}
