package flow

import (
	"context"
	"fmt"
)

// A Sink delivers items exactly once, in two phases. Prepare makes output
// durable but invisible and describes it in an intent; the intent is saved with
// the checkpoint; Commit makes it visible.
//
// Write and Prepare are called one at a time. A Flush and the Commit after it
// overlap with the next checkpoint's Writes, but never with a Prepare.
type Sink[T any] interface {
	// Open checks the destination. It must keep prepared output, for a Commit
	// may follow; what is left over can be cleared in Stage.OnRecovered.
	Open(ctx context.Context) error
	// Write takes items in order. The slice is valid only during the call.
	Write(ctx context.Context, items []T) error
	// Prepare cuts off what has been written. The pipeline waits for it, so slow
	// work belongs in the Flush, which is nil if there is nothing to do.
	Prepare(ctx context.Context, barrier *Barrier) (Flush, error)
	// Commit makes prepared output visible. After a crash it is called again
	// with the same intent, and must then deliver only what is missing.
	Commit(ctx context.Context, intent []byte) error
	// Close is called if Open succeeded, whether or not the run did.
	Close() error
}

// A Flush makes prepared output durable, and returns the intent for Commit, or
// nil if nothing is to become visible yet.
type Flush func(ctx context.Context) (intent []byte, err error)

type committer = func(ctx context.Context, intent []byte) error

// prepared is what one sink adds to a checkpoint.
type prepared struct {
	stage  *Stage
	flush  Flush
	intent []byte
}

// To ends a stream in a sink. The stage's id should name the destination, so that
// a later run gives an unfinished commit to the right sink.
func To[T any](in Stream[T], stage *Stage, sink Sink[T]) {
	p := in.pipeline
	stage.commit = sink.Commit
	stage.OnOpen(func(ctx context.Context) error {
		if err := sink.Open(ctx); err != nil {
			return err
		}
		stage.OnClose(sink.Close)
		return nil
	})
	rejects := Serial(in, func(ctx context.Context, batch *Batch[T], out *Batch[Reject]) error {
		if len(batch.Rejects) > 0 {
			sortRejects(out.Rejects)
			if in.ofRejects || p.rejects.link == nil {
				return out.Rejects[0]
			}
			out.Items, out.Rejects = p.countRejects(out.Items, out.Rejects), out.Rejects[:0]
		}
		if len(batch.Items) > 0 {
			if err := stage.Stats.Writing.time(func() error { return sink.Write(ctx, batch.Items) }); err != nil {
				return err
			}
		}
		if barrier := batch.Barrier; barrier != nil {
			flush, err := sink.Prepare(ctx, barrier)
			if err != nil {
				return fmt.Errorf("%s: %w", stage.id, err)
			}
			if flush != nil {
				barrier.mu.Lock()
				defer barrier.mu.Unlock()
				barrier.prepared = append(barrier.prepared, prepared{stage: stage, flush: flush})
			}
		}
		return nil
	})
	if in.ofRejects {
		end(rejects)
	} else {
		p.rejectsOfSinks = append(p.rejectsOfSinks, rejects)
	}
}
