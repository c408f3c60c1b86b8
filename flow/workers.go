package flow

import (
	"context"
	"sync"
)

// A queue is the bounded channel at the head of a run of fused steps. Each of
// its workers takes a batch and carries it through all of them.
type queue[T any] struct {
	pipeline *Pipeline
	batches  chan Batch[T]
	ticket   uint64
}

func newQueue[T any](stream Stream[T], extraRoom int) *queue[T] {
	p := stream.pipeline
	q := &queue[T]{pipeline: p, batches: make(chan Batch[T], 2*p.options.Workers+extraRoom)}
	p.newWorkers = append(p.newWorkers, func() hook {
		handle := stream.newHandler()
		return func(ctx context.Context) error { return q.work(ctx, handle) }
	})
	return q
}

func (q *queue[T]) work(ctx context.Context, handle handler[T]) error {
	var batch Batch[T]
	for ctx.Err() == nil {
		select {
		case batch = <-q.batches:
			if err := handle(ctx, &batch); err != nil {
				return err
			}
			q.pipeline.inFlight.done()
		case <-ctx.Done():
		}
	}
	return nil
}

// send must not be called concurrently.
func (q *queue[T]) send(ctx context.Context, batch Batch[T]) error {
	batch.ticket = q.ticket
	q.pipeline.inFlight.add()
	select {
	case q.batches <- batch:
		q.ticket++
		return nil
	case <-ctx.Done():
		q.pipeline.inFlight.done()
		return ctx.Err()
	}
}

// A turnstile admits the holders of tickets 0, 1, 2… one at a time.
type turnstile struct {
	mu      sync.Mutex
	next    uint64
	waiting map[uint64]chan none
}

func (t *turnstile) enter(ctx context.Context, ticket uint64) error {
	t.mu.Lock()
	if t.next == ticket {
		t.mu.Unlock()
		return nil
	}
	if t.waiting == nil {
		t.waiting = map[uint64]chan none{}
	}
	turn := make(chan none)
	t.waiting[ticket] = turn
	t.mu.Unlock()
	return await(ctx, turn)
}

func (t *turnstile) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.next++
	if turn, ok := t.waiting[t.next]; ok {
		delete(t.waiting, t.next)
		close(turn)
	}
}

// A batchCounter counts the batches that are queued or being worked on.
type batchCounter struct {
	mu    sync.Mutex
	count int
	empty chan none // set while someone waits
}

func (t *batchCounter) add() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count++
}

func (t *batchCounter) done() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count--
	if t.count == 0 && t.empty != nil {
		close(t.empty)
		t.empty = nil
	}
}

func (t *batchCounter) wait(ctx context.Context) error {
	t.mu.Lock()
	if t.count == 0 {
		t.mu.Unlock()
		return ctx.Err()
	}
	empty := make(chan none)
	t.empty = empty
	t.mu.Unlock()
	return await(ctx, empty)
}

func await(ctx context.Context, signal <-chan none) error {
	select {
	case <-signal:
	case <-ctx.Done():
	}
	return ctx.Err()
}
