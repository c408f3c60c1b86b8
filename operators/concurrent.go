package operators

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/streamer/streamer/flow"
)

// A call is one use of MapConcurrent's function. Its results are set once done is closed.
type call[B any] struct {
	done   chan struct{}
	result B
	err    error
	panic  error
}

// MapConcurrent is TryMap for slow calls, such as requests to a service: up to
// limit of them run at once, and their results keep the order of the items.
// f must return when its context ends.
func MapConcurrent[A, B any](in flow.Stream[A], limit int, f func(context.Context, A) (B, error)) flow.Stream[B] {
	stage := in.Pipeline().Stage("map concurrent")
	if limit < 1 {
		refuse(stage, errors.New("the limit must be at least 1"))
		limit = 1
	}
	var running sync.WaitGroup
	stage.OnClose(func() error { running.Wait(); return nil })
	slots := make(chan struct{}, limit)

	// Each call is a batch of its own, so that its result need not wait for later ones.
	var calls flow.Stream[*call[B]]
	calls = flow.BufferedPipe(in, 2*limit, func(ctx context.Context, in *flow.Batch[A], emit func(flow.Batch[*call[B]]) error) error {
		for i, item := range in.Items {
			select {
			case slots <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			}
			if !calls.Wanted() {
				<-slots
				return nil
			}
			c := &call[B]{done: make(chan struct{}), panic: errors.New("the function called runtime.Goexit")}
			running.Go(func() {
				defer func() { close(c.done); <-slots }()
				c.panic = flow.Guard(func() error { c.result, c.err = f(ctx, item); return nil })
			})
			if err := emit(flow.Batch[*call[B]]{Items: []*call[B]{c}, Origins: copyOrigins(in, i, i+1)}); err != nil {
				return err
			}
		}
		return nil
	})
	return flow.Apply(calls, func() flow.Step[*call[B], B] { return awaitCalls[B] })
}

func awaitCalls[B any](ctx context.Context, in *flow.Batch[*call[B]], out *flow.Batch[B]) error {
	for i, c := range in.Items {
		<-c.done
		switch {
		case ctx.Err() != nil:
			return ctx.Err() // a cancelled call does not make its item a bad record
		case c.panic != nil:
			return c.panic
		case c.err != nil:
			out.Rejects = append(out.Rejects, flow.Reject{Origin: in.Origin(i), Cause: c.err})
		default:
			out.Items = append(out.Items, c.result)
			inheritOrigin(in, i, out)
		}
	}
	return nil
}

func copyOrigins[T any](in *flow.Batch[T], from, to int) []flow.Origin {
	if len(in.Origins) == 0 {
		return nil
	}
	return slices.Clone(in.Origins[from:to])
}
