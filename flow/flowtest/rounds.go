package flowtest

import (
	"context"
	"strconv"

	"github.com/streamer/streamer/flow"
)

// Rounds is a source that delivers its input as a watched directory would: it
// emits one round, has caught up, and goes on once a barrier has passed.
type Rounds[T any] struct {
	Items [][]T
	// Endless makes it wait after the last round instead of ending.
	Endless bool
	// Err, if set, is the failure that it has right after emitting the last round.
	Err error
}

// Read starts a stream of the rounds that earlier runs have not checkpointed.
func (r Rounds[T]) Read(p *flow.Pipeline) flow.Stream[T] {
	stage := p.Stage("rounds")
	stage.UseEventTime() // so that CaughtUp waits for the barrier
	return flow.From(stage, roundsSource[T]{r})
}

type roundsSource[T any] struct{ rounds Rounds[T] }

func (s roundsSource[T]) Endless() bool { return s.rounds.Endless }

func (s roundsSource[T]) Read(ctx context.Context, position []byte, out *flow.Emitter[T]) error {
	done, _ := strconv.Atoi(string(position))
	for i := done; i < len(s.rounds.Items); i++ {
		if i > done {
			if err := out.CaughtUp(); err != nil {
				return err
			}
		}
		if err := out.Emit(flow.Batch[T]{Items: s.rounds.Items[i]}, []byte(strconv.Itoa(i+1))); err != nil {
			return err
		}
	}
	if s.rounds.Err != nil || !s.rounds.Endless {
		return s.rounds.Err
	}
	if err := out.CaughtUp(); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
