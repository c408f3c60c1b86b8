package operators

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/streamer/streamer/flow"
)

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
