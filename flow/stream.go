package flow

import (
	"context"
	"slices"
	"sort"
	"sync/atomic"
)

// A Stream is an ordered sequence of items. A stream that is used more than
// once gives every item to each of its consumers.
type Stream[T any] struct {
	*link
	// consumers each make one worker's copy of the steps that follow.
	consumers *[]func() handler[T]
	// feeders are the nearest stages upstream that are sources or called Through.
	feeders *[]*Stage
}

type handler[T any] func(context.Context, *Batch[T]) error

// link is what a stream has apart from its item type.
type link struct {
	pipeline  *Pipeline
	wanted    atomic.Int32 // consumers that still want items
	unwanted  func()       // called when the last of them has had enough
	ofRejects bool
}

func newStream[T any](p *Pipeline, ofRejects bool, feeders *[]*Stage, unwanted func()) Stream[T] {
	s := Stream[T]{&link{pipeline: p, ofRejects: ofRejects, unwanted: unwanted}, new([]func() handler[T]), feeders}
	p.links = append(p.links, s.link)
	return s
}

// Pipeline returns the pipeline that the stream belongs to.
func (s Stream[T]) Pipeline() *Pipeline { return s.pipeline }

// Enough says that one of the stream's consumers needs no more items. Sources
// stop once nothing needs them. It is passed on upstream through every step, so
// a step that calls it too must read from its own Branch.
func (s Stream[T]) Enough() {
	if s.wanted.Add(-1) == 0 {
		s.unwanted()
	}
}

// Wanted reports whether any of the stream's consumers still needs items.
func (s Stream[T]) Wanted() bool { return s.wanted.Load() > 0 }

// Branch returns a stream of the same items for one consumer. That consumer may
// then call Enough any number of times, with no effect on the others.
func (s Stream[T]) Branch() Stream[T] {
	branch := newStream[T](s.pipeline, s.ofRejects, s.feeders, s.Enough)
	s.consume(branch.newHandler)
	return branch
}

func (s Stream[T]) consume(newHandler func() handler[T]) {
	s.wanted.Add(1)
	*s.consumers = append(*s.consumers, newHandler)
}

// newHandler builds one worker's chain of everything downstream.
func (s Stream[T]) newHandler() handler[T] {
	branches := make([]handler[T], len(*s.consumers))
	for i, newBranch := range *s.consumers {
		branches[i] = newBranch()
	}
	if len(branches) == 1 {
		return branches[0]
	}
	var shared Batch[T]
	return func(ctx context.Context, batch *Batch[T]) error {
		rejects := shareRejects(shared.Rejects[:0], batch.Rejects)
		shared = *batch
		shared.Rejects = rejects
		for _, branch := range branches {
			if err := branch(ctx, &shared); err != nil {
				return err
			}
		}
		return nil
	}
}

// A Step turns one batch into another by appending to out, which starts with
// no items and with in's rejects and barrier. A step may instead set a slice of
// out to one that it does not own, such as in's, if it never appends to that one.
type Step[A, B any] func(ctx context.Context, in *Batch[A], out *Batch[B]) error

// Apply adds a stateless step. It runs on all workers at once, fused with its
// neighbours, and order is kept. Run calls newStep, one call at a time, for each
// worker that may come this way. So a step can reuse its own buffers: what it
// puts in out is dead by its next call.
func Apply[A, B any](in Stream[A], newStep func() Step[A, B]) Stream[B] {
	stream := newStream[B](in.pipeline, in.ofRejects, in.feeders, in.Enough)
	in.consume(func() handler[A] {
		step, next := newStep(), stream.newHandler()
		var out Batch[B]
		return func(ctx context.Context, batch *Batch[A]) error {
			out.Items, out.Origins = out.Items[:0], out.Origins[:0]
			out.Rejects = append(out.Rejects[:0], batch.Rejects...)
			out.Barrier, out.ticket = batch.Barrier, batch.ticket
			err := step(ctx, batch, &out)
			if err == nil {
				err = next(ctx, &out)
			}
			out.Release()
			return err
		}
	})
	return stream
}

// Serial adds a step that sees one batch at a time, in order, and so may keep
// state. Workers take turns at it and go on with the batch they brought.
func Serial[A, B any](in Stream[A], step Step[A, B]) Stream[B] {
	turns := new(turnstile)
	inTurn := func(ctx context.Context, in *Batch[A], out *Batch[B]) error {
		if err := turns.enter(ctx, in.ticket); err != nil {
			return err
		}
		// After an error the turn is kept, so no later batch gets through.
		if err := step(ctx, in, out); err != nil {
			return err
		}
		turns.leave()
		return nil
	}
	return Apply(in, func() Step[A, B] { return inTurn })
}

// A PipeStep emits any number of batches for one. They go through a bounded
// channel to other workers, so they must own their memory. in's rejects are
// placed among them by origin, and its barrier follows them.
type PipeStep[A, B any] func(ctx context.Context, in *Batch[A], emit func(Batch[B]) error) error

// Pipe is Serial for a PipeStep.
func Pipe[A, B any](in Stream[A], step PipeStep[A, B]) Stream[B] { return BufferedPipe(in, 0, step) }

// BufferedPipe is Pipe with room for that many more batches in its channel.
func BufferedPipe[A, B any](in Stream[A], batches int, step PipeStep[A, B]) Stream[B] {
	stream := newStream[B](in.pipeline, in.ofRejects, in.feeders, in.Enough)
	queue := newQueue(stream, batches)
	end(Serial(in, func(ctx context.Context, in *Batch[A], own *Batch[none]) error {
		rejects := own.Rejects
		sortRejects(rejects)
		err := step(ctx, in, func(batch Batch[B]) error {
			due := len(rejects)
			if n := len(batch.Origins); n > 0 {
				due = sort.Search(due, func(i int) bool { return batch.Origins[n-1].Before(rejects[i].Origin) })
			}
			batch.Rejects, rejects = slices.Concat(batch.Rejects, rejects[:due]), rejects[due:]
			return queue.send(ctx, batch)
		})
		if err != nil || in.Barrier == nil && len(rejects) == 0 {
			return err
		}
		return queue.send(ctx, Batch[B]{Rejects: slices.Clone(rejects), Barrier: in.Barrier})
	}))
	return stream
}

type none = struct{}

// end gives a stream a consumer that discards its batches.
func end[T any](s Stream[T]) {
	s.consume(func() handler[T] { return func(context.Context, *Batch[T]) error { return nil } })
}
