package retry_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/streamer/streamer/internal/base/retry"
)

var errBusy, errRefused = errors.New("busy"), errors.New("refused")

func policy() retry.Policy {
	return retry.Policy{
		Temporary:  func(err error) bool { return errors.Is(err, errBusy) },
		FirstPause: 10 * time.Millisecond, MaxPause: time.Second,
	}
}

// busyFor returns a call that is busy for a time, and then returns then.
func busyFor(outage time.Duration, then error) func(context.Context) error {
	end := time.Now().Add(outage)
	return func(context.Context) error {
		if time.Now().Before(end) {
			return errBusy
		}
		return then
	}
}

func TestWhenTriesEnd(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		maxTries                uint
		limit, deadline, outage time.Duration
		then                    error
		want                    []error
		earliest, latest        time.Duration
	}{
		"at once":              {},
		"at a permanent error": {then: errRefused, want: []error{errRefused}},
		"at one that is later": {outage: time.Minute, then: errRefused, want: []error{errRefused}, earliest: time.Minute, latest: 62 * time.Second},
		"after any outage":     {outage: time.Hour, earliest: time.Hour, latest: time.Hour + 2*time.Second},
		"at the limit":         {outage: day, limit: time.Minute, want: []error{retry.ErrGaveUp, errBusy}, earliest: time.Minute, latest: 62 * time.Second},
		"after three tries":    {outage: day, maxTries: 3, want: []error{errBusy}, earliest: 15 * time.Millisecond, latest: 46 * time.Millisecond},
		"with the context":     {outage: day, deadline: time.Minute, want: []error{context.DeadlineExceeded, errBusy}, earliest: time.Minute, latest: time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, p, start := t.Context(), policy(), time.Now()
				p.MaxTries, p.Limit = c.maxTries, c.limit
				if c.deadline > 0 {
					var cancel func()
					ctx, cancel = context.WithTimeout(ctx, c.deadline)
					defer cancel()
				}
				err := p.Do(ctx, busyFor(c.outage, c.then))
				if took := time.Since(start); took < c.earliest || took > c.latest || (err == nil) != (c.want == nil) {
					t.Errorf("got %v after %v", err, took)
				}
				for _, want := range c.want {
					if !errors.Is(err, want) {
						t.Errorf("got %v, which does not wrap %v", err, want)
					}
				}
			})
		})
	}
}

func observed() (retry.Policy, *atomic.Bool, *observer.ObservedLogs) {
	core, logs := observer.New(zap.InfoLevel)
	p, down := policy(), new(atomic.Bool)
	p.Observer, p.Grace = &retry.Outage{Name: "the server", Log: zap.New(core), Down: down}, time.Second
	return p, down, logs
}

func TestAnOutageIsReportedOnceForAllCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, down, logs := observed()
		if err := p.Do(t.Context(), busyFor(100*time.Millisecond, nil)); err != nil || logs.Len() != 0 {
			t.Fatalf("a failure within the grace gave %v and logged %v", err, logs.All())
		}
		var calls sync.WaitGroup
		for _, outage := range []time.Duration{time.Minute, time.Hour} {
			calls.Go(func() { _ = p.Do(t.Context(), busyFor(outage, nil)) })
		}
		time.Sleep(10 * time.Minute)
		if !down.Load() || logs.Len() != 1 {
			t.Errorf("with one call still blocked: down is %v, and the log has %v", down.Load(), logs.All())
		}
		calls.Wait()
		if down.Load() || logs.Len() != 2 {
			t.Errorf("afterwards: down is %v, and the log has %v", down.Load(), logs.All())
		}
	})
}

func TestAStallAndTheFailuresAfterItAreOneOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, down, logs := observed()
		p.MaxTries = 3
		err := p.Do(t.Context(), func(ctx context.Context) error {
			defer retry.Stalled(ctx, errBusy)(false)
			if !down.Load() {
				t.Error("a stalled call does not count as down")
			}
			time.Sleep(time.Minute)
			return errBusy
		})
		if !errors.Is(err, errBusy) || down.Load() || logs.Len() != 1 {
			t.Errorf("got %v; down is %v, and the log has %v", err, down.Load(), logs.All())
		}
	})
}
