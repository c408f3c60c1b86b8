// Package retry repeats calls that fail for a while, and reports the outages
// that they wait out. It holds the only retry loop in streamer.
package retry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// A Policy says which failures are repeated, how often and for how long. Any number
// of goroutines may use one at once.
type Policy struct {
	// Temporary reports whether an error is worth another try. If nil, every error is.
	Temporary func(error) bool
	// The pause between tries starts at FirstPause and doubles up to MaxPause. Each
	// pause varies at random by half, so that callers do not all come back at once.
	FirstPause, MaxPause time.Duration
	// MaxTries, if positive, is the most tries that are made.
	MaxTries uint
	// Limit, if positive, is how long after the first failure the tries go on.
	Limit time.Duration

	// Observer, if set, is told of each call that is still failing Grace after it first did.
	Observer Observer
	Grace    time.Duration
}

// ErrGaveUp is wrapped, with the last failure, by the error of a call that reached its Limit.
var ErrGaveUp = errors.New("gave up")

// Do makes a call, and repeats it while it fails with a temporary error. If ctx ends
// meanwhile, the error wraps both ctx's error and the last failure.
//
// The call gets a context that lasts as long as ctx, and that Stalled accepts.
func (p Policy) Do(ctx context.Context, call func(context.Context) error) error {
	if p.Observer != nil {
		ctx = context.WithValue(ctx, observerKey{}, p.Observer)
	}
	err := call(ctx)
	if !p.repeats(err) {
		return err
	}
	return p.repeat(ctx, call, err)
}

// Get is Do for a call that returns a value.
func Get[T any](ctx context.Context, p Policy, call func(context.Context) (T, error)) (value T, err error) {
	err = p.Do(ctx, func(ctx context.Context) (err error) {
		value, err = call(ctx)
		return err
	})
	return value, err
}

func (p Policy) repeats(err error) bool {
	return err != nil && (p.Temporary == nil || p.Temporary(err))
}

// repeat goes on after a first try that failed, so that a call that succeeds at once
// pays nothing for timers and backoff.
func (p Policy) repeat(ctx context.Context, call func(context.Context) error, err error) error {
	start, tries, blocked := time.Now(), 0, false
	_, ended := backoff.Retry(ctx, func() (none struct{}, _ error) {
		tries++
		if tries > 1 {
			err = call(ctx)
		}
		switch {
		case !p.repeats(err):
			return none, backoff.Permanent(err)
		case p.Limit > 0 && time.Since(start) >= p.Limit:
			return none, backoff.Permanent(fmt.Errorf("%w after %v: %w", ErrGaveUp, p.Limit, err))
		}
		return none, err
	},
		backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: p.FirstPause, MaxInterval: p.MaxPause, Multiplier: 2, RandomizationFactor: 0.5}),
		backoff.WithMaxTries(p.MaxTries),
		backoff.WithMaxElapsedTime(0), // it would give up before the limit, in place of a pause that crosses it
		backoff.WithNotify(func(cause error, _ time.Duration) {
			if p.Observer != nil && !blocked && time.Since(start) >= p.Grace {
				blocked = true
				p.Observer.Blocked(cause)
			}
		}))
	if blocked {
		p.Observer.Unblocked(!p.repeats(err) && ctx.Err() == nil)
	}
	switch {
	case ended == nil:
		return nil
	case errors.Is(ended, backoff.ErrPermanent), errors.Is(ended, backoff.ErrExhausted):
		return backoff.AsRetryError(ended).LastErr
	case errors.Is(err, ctx.Err()):
		return err
	}
	return fmt.Errorf("%w while waiting to try again: %w", ctx.Err(), err)
}

// Sleep waits for a time. It returns false if ctx ends first.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}
