package flow

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"go.uber.org/zap"
)

// intentsTable holds, by sink, the intents that are saved and not yet committed.
const intentsTable = "intents"

// checkpoints sends barriers and commits them until the last one is done. One commit
// at a time runs in a goroutine from start, while later batches are processed.
func (p *Pipeline) checkpoints(ctx context.Context, start func(context.Context, hook)) error {
	committed := make(chan none)
	close(committed)
	for {
		if err := p.schedule.wait(ctx, committed); err != nil {
			return err
		}
		barrier, err := p.passBarrier(ctx, committed)
		if err != nil {
			return err
		}
		if barrier.Last {
			return p.commit(ctx, barrier)
		}
		done := make(chan none)
		committed = done
		start(ctx, func(ctx context.Context) error {
			if err := p.commit(ctx, barrier); err != nil {
				return err
			}
			close(done)
			return nil
		})
	}
}

// passBarrier holds the sources and sends a barrier through the emptied pipeline.
// Holding them while the previous commit is stuck is what bounds pending output.
func (p *Pipeline) passBarrier(ctx context.Context, committed <-chan none) (*Barrier, error) {
	start := time.Now()
	for _, in := range p.inlets {
		if err := in.lock(ctx); err != nil {
			return nil, err
		}
		defer in.unlock()
	}
	if err := await(ctx, committed); err != nil {
		return nil, err
	}
	if err := p.inFlight.wait(ctx); err != nil {
		return nil, err
	}
	p.Stats.LastBarrier.Store(time.Now().UnixNano())
	barrier := p.schedule.newBarrier()
	for _, in := range p.inlets {
		if in.position != nil {
			p.change(func(delta checkpoint.Delta) { delta.Put(positionsTable, in.stage.stateID, in.position) })
			in.position = nil
		}
		if err := in.sendBarrier(ctx, barrier); err != nil {
			return nil, err
		}
	}
	if err := p.inFlight.wait(ctx); err != nil {
		return nil, err
	}
	p.logRejects()
	barrier.tallies = p.tallyStages()
	p.annotate(Prepared)
	paused := time.Since(start)
	p.Stats.Paused.Store(max(p.Stats.Paused.Load(), int64(paused)))
	p.options.Log.Debug("paused for a checkpoint", zap.Int64("microseconds", paused.Microseconds()))
	return barrier, nil
}

func (p *Pipeline) commit(ctx context.Context, barrier *Barrier) error {
	start := time.Now()
	err := inParallel(ctx, barrier.prepared, func(ctx context.Context, sink *prepared) error {
		return sink.stage.timed(func() (err error) {
			sink.intent, err = sink.flush(ctx)
			if sink.intent != nil {
				p.change(func(delta checkpoint.Delta) { delta.Put(intentsTable, sink.stage.stateID, sink.intent) })
			}
			return err
		})
	})
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	if err := callEach(ctx, barrier.beforeSave); err != nil {
		return err
	}
	// The commit point: from here on, recovery finishes what a crash interrupts.
	if err := p.save(ctx); err != nil {
		return err
	}
	for _, t := range barrier.tallies {
		t.saved()
	}
	if err := p.commitIntents(ctx, barrier.prepared); err != nil {
		return err
	}
	for _, t := range barrier.tallies {
		t.finished()
	}
	p.Stats.Checkpoints.Add(1)
	p.Stats.CheckpointTook.Store(int64(time.Since(start)))
	p.Stats.LastCheckpoint.Store(time.Now().UnixNano())
	return callEach(ctx, barrier.afterCommit)
}

// commitIntents has each sink commit, and then saves that it has. Consumers may soon
// remove the output, after which a repeated Commit could not tell that it was done.
func (p *Pipeline) commitIntents(ctx context.Context, sinks []prepared) error {
	err := inParallel(ctx, sinks, func(ctx context.Context, sink *prepared) error {
		if sink.intent == nil {
			return nil
		}
		if err := sink.stage.timed(func() error { return sink.stage.commit(ctx, sink.intent) }); err != nil {
			return err
		}
		p.change(func(delta checkpoint.Delta) { delta.Delete(intentsTable, sink.stage.stateID) })
		return nil
	})
	if err != nil {
		return err
	}
	p.annotate(Published)
	return p.save(ctx)
}

// A Phase is a point that each checkpoint passes.
type Phase uint8

const (
	// Prepared is when the barrier has reached the sinks. No record moves meanwhile.
	Prepared Phase = iota
	// Published is when the sinks have committed. Recovery passes this point too.
	Published
)

// Annotate has f add to the save that follows each phase of a durable pipeline's checkpoints.
// The calls never overlap. Call it before Run.
func (p *Pipeline) Annotate(f func(Phase, checkpoint.Delta)) { p.annotators = append(p.annotators, f) }

func (p *Pipeline) annotate(phase Phase) {
	for _, f := range p.annotators {
		p.change(func(delta checkpoint.Delta) { f(phase, delta) })
	}
}

func (s *Stage) timed(f func() error) error {
	if err := s.Stats.Committing.time(f); err != nil {
		return fmt.Errorf("%s: %w", s.id, err)
	}
	return nil
}

// recover opens the stages and finishes the commit that the last run left.
func (p *Pipeline) recover(ctx context.Context) error {
	if err := p.bindStages(ctx); err != nil {
		return err
	}
	var pending []prepared
	err := p.store.Scan(ctx, intentsTable, func(id string, intent []byte) error {
		for _, stage := range p.stages {
			if stage.stateID == id && stage.commit != nil {
				pending = append(pending, prepared{stage: stage, intent: bytes.Clone(intent)})
				return nil
			}
		}
		return fmt.Errorf("the state has an unfinished commit for %q, which this pipeline lacks: run once with that output", id)
	})
	if err != nil {
		return err
	}
	if err := callEach(ctx, p.onOpen); err != nil {
		return err
	}
	if len(pending) > 0 { // or else the save in commitIntents comes soon enough
		if err := p.save(ctx); err != nil {
			return err
		}
	}
	if err := p.commitIntents(ctx, pending); err != nil {
		return err
	}
	if err := callEach(ctx, p.onRecovered); err != nil {
		return err
	}
	return p.save(ctx)
}

func callEach(ctx context.Context, hooks []hook) error {
	for _, f := range hooks {
		if err := f(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pipeline) change(edit func(checkpoint.Delta)) {
	if !p.Durable() {
		return
	}
	p.deltaMu.Lock()
	defer p.deltaMu.Unlock()
	edit(p.delta)
}

func (p *Pipeline) save(ctx context.Context) error {
	p.deltaMu.Lock()
	delta := p.delta
	p.delta = checkpoint.Delta{}
	p.deltaMu.Unlock()
	if len(delta) == 0 {
		return nil
	}
	if err := p.Stats.Saving.time(func() error { return p.store.Save(ctx, delta) }); err != nil {
		return fmt.Errorf("saving a checkpoint: %w", err)
	}
	return nil
}
