package flow

import (
	"context"
	"errors"
	"time"
)

const positionsTable = "positions"

// A Source produces the items of a stream.
type Source[T any] interface {
	// Endless reports whether Read may wait for more input for ever.
	Endless() bool
	// Read emits what follows position, which is the last one that a
	// checkpoint saved, or nil. It returns when the input or ctx ends.
	Read(ctx context.Context, position []byte, out *Emitter[T]) error
}

// From starts a stream at a source.
func From[T any](stage *Stage, source Source[T]) Stream[T] {
	p := stage.pipeline
	unwanted, stop := context.WithCancel(context.Background())
	stream := newStream[T](p, false, &[]*Stage{stage}, stop)
	out := &Emitter[T]{queue: newQueue(stream, 0), inlet: &inlet{stage: stage, gate: make(chan none, 1)}}
	out.inlet.sendBarrier = func(ctx context.Context, barrier *Barrier) error {
		return out.queue.send(ctx, Batch[T]{Barrier: barrier})
	}
	out.inlet.read = func(ctx context.Context) error {
		position, err := p.store.Get(ctx, positionsTable, stage.stateID)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(unwanted, cancel)()
		out.ctx = ctx
		err = source.Read(ctx, position, out)
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	p.inlets = append(p.inlets, out.inlet)
	p.endless = p.endless || source.Endless()
	return stream
}

// An inlet is a source as the checkpoint loop sees it, without its item type.
type inlet struct {
	stage       *Stage
	read        hook
	sendBarrier func(context.Context, *Barrier) error
	gate        chan none // full while the source emits or a barrier passes
	position    []byte    // emitted since the last barrier; guarded by gate

	// Guarded by the schedule's lock.
	caughtUp   bool // it has read all that it found
	hasNewData bool // it has emitted since event time could last advance
}

func (in *inlet) lock(ctx context.Context) error {
	select {
	case in.gate <- none{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in *inlet) unlock() { <-in.gate }

// An Emitter takes a source's batches. Its methods fail once Read should return.
type Emitter[T any] struct {
	ctx   context.Context
	queue *queue[T]
	inlet *inlet
}

// Emit sends a batch, which it keeps, and waits while the pipeline is full.
// position, unless nil, is where to resume once the batch is checkpointed.
// Emit what is at hand, up to about 256 KiB; never wait to fill a batch.
func (e *Emitter[T]) Emit(batch Batch[T], position []byte) error {
	if err := e.ctx.Err(); err != nil {
		return err
	}
	if err := e.inlet.lock(e.ctx); err != nil {
		return err
	}
	defer e.inlet.unlock()
	e.queue.pipeline.schedule.emitted(e.inlet)
	if since := &e.inlet.stage.Stats.emittedSince; since.Load() == 0 {
		since.Store(time.Now().UnixNano())
	}
	if err := e.queue.send(e.ctx, batch); err != nil {
		return err
	}
	if position != nil {
		e.inlet.position = position
	}
	return nil
}

// CaughtUp says that all input found by the last scan has been emitted. That
// brings the next checkpoint forward and lets event time advance. An endless
// source calls it after each scan, the first one too.
func (e *Emitter[T]) CaughtUp() error {
	if caughtUp := e.queue.pipeline.schedule.sourceCaughtUp(e.inlet); caughtUp != nil {
		return await(e.ctx, caughtUp)
	}
	return e.ctx.Err()
}
