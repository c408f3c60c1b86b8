package filesource

import (
	"context"
	"sync"
	"time"

	"github.com/streamer/streamer/flow"
)

// checkpoints lets the source wait for the next checkpoint.
type checkpoints struct {
	mu   sync.Mutex
	next *checkpointSignal
}

// A checkpointSignal tells when a checkpoint's barrier has passed, and when it is committed.
type checkpointSignal struct{ passed, committed chan struct{} }

func newCheckpointSignal() *checkpointSignal {
	return &checkpointSignal{make(chan struct{}), make(chan struct{})}
}

func (c *checkpoints) upcoming() *checkpointSignal {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.next
}

// begin returns the signal of the checkpoint whose barrier is passing.
func (c *checkpoints) begin() *checkpointSignal {
	c.mu.Lock()
	defer c.mu.Unlock()
	this := c.next
	c.next = newCheckpointSignal()
	return this
}

// commit waits until the ledger as it is now has been committed.
func (s *source) commit(ctx context.Context) error {
	next := s.checkpoints.upcoming()
	s.stage.CheckpointBy(time.Now())
	return await(ctx, next.committed)
}

// checkpoint adds the ledger to a barrier's checkpoint.
func (s *source) checkpoint(barrier *flow.Barrier) {
	this := s.checkpoints.begin()
	if s.ledger != nil {
		s.ledger.Save(s.stage.Put, s.stage.Delete)
	}
	close(this.passed)
	barrier.AfterCommit(func(ctx context.Context) error {
		close(this.committed)
		if barrier.Drained && s.Assignment != nil {
			defer s.endAssignment()
		}
		if barrier.Drained && !s.Watch && s.After.active() {
			return s.remover.removeAtEnd(ctx)
		}
		return nil
	})
}

func await(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
