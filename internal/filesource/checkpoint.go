package filesource

import (
	"context"
	"time"

	"github.com/streamer/streamer/flow"
)

// A checkpointSignal tells of a coming checkpoint.
type checkpointSignal struct{ passed, committed chan struct{} }

func newCheckpoint() *checkpointSignal {
	return &checkpointSignal{make(chan struct{}), make(chan struct{})}
}

func (s *source) nextCheckpoint() *checkpointSignal {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.next
}

// commit waits until the ledger as it is now has been committed.
func (s *source) commit(ctx context.Context) error {
	next := s.nextCheckpoint()
	s.stage.CheckpointBy(time.Now())
	return await(ctx, next.committed)
}

// checkpoint adds the ledger to a barrier's checkpoint.
func (s *source) checkpoint(barrier *flow.Barrier) {
	s.mu.Lock()
	this := s.next
	s.next = newCheckpoint()
	s.mu.Unlock()
	if s.ledger != nil {
		s.ledger.Save(s.stage.Put, s.stage.Delete)
	}
	close(this.passed)
	barrier.AfterCommit(func(ctx context.Context) error {
		close(this.committed)
		if barrier.Drained && s.Share != nil {
			defer s.endShare()
		}
		if barrier.Drained && !s.Watch && s.After.active() {
			return s.takeAwayAtEnd(ctx)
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
