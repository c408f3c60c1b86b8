package operators

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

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
		switch <-c.done; {
		case ctx.Err() != nil:
			return ctx.Err() // the item is not to blame for being cancelled
		case c.panic != nil:
			return c.panic
		case c.err != nil:
			out.Rejects = append(out.Rejects, flow.Reject{Origin: in.Origin(i), Cause: c.err})
		default:
			out.Items = append(out.Items, c.result)
			inherit(in, i, out)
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

// Throttle passes on count items per period, evenly spread, and holds the source
// back. It paces the steps that follow; a sink still commits by checkpoint.
func Throttle[T any](in flow.Stream[T], count int, period time.Duration) flow.Stream[T] {
	stage := in.Pipeline().Stage("throttle")
	if count < 1 || period <= 0 {
		refuse(stage, errors.New("the count and the period must be more than zero"))
		return in
	}
	perSecond := float64(count) / period.Seconds()
	burst := int(min(max(1, perSecond/100), batchSize)) // timers are too coarse for less than 10 ms
	limiter := rate.NewLimiter(rate.Limit(perSecond), burst)
	var paced flow.Stream[T]
	paced = flow.Pipe(in, func(ctx context.Context, in *flow.Batch[T], emit func(flow.Batch[T]) error) error {
		for from := 0; from < len(in.Items) && paced.Wanted(); from += burst {
			to := min(from+burst, len(in.Items))
			select {
			case <-time.After(limiter.ReserveN(time.Now(), to-from).Delay()):
			case <-ctx.Done():
				return ctx.Err()
			}
			if err := emit(flow.Batch[T]{Items: slices.Clone(in.Items[from:to]), Origins: copyOrigins(in, from, to)}); err != nil {
				return err
			}
		}
		return nil
	})
	return paced
}

// Batch gathers items into slices of size. A checkpoint, like the end of the
// input, sends a shorter one on its way. Each has the origin of its last item.
func Batch[T any](in flow.Stream[T], size int) flow.Stream[[]T] {
	if size < 1 {
		refuse(in.Pipeline().Stage("batch"), errors.New("the size must be at least 1"))
	}
	var (
		group []T
		last  flow.Origin
	)
	return flow.Serial(in, func(_ context.Context, in *flow.Batch[T], out *flow.Batch[[]T]) error {
		send := func() {
			out.Items, out.Origins = append(out.Items, group), append(out.Origins, last)
			group = nil
		}
		for i, item := range in.Items {
			if group, last = append(group, item), in.Origin(i); len(group) == size {
				send()
			}
		}
		if in.Barrier != nil && group != nil {
			send()
		}
		if last == (flow.Origin{}) && len(in.Origins) == 0 {
			out.Origins = out.Origins[:0]
		}
		return nil
	})
}
