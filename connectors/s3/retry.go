package s3

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/volume"
)

const (
	firstPause = 10 * time.Millisecond
	lastPause  = 5 * time.Second
	// quickTries is how often a request may fail before that counts as an outage.
	quickTries = 5
)

// once makes a request.
func (s *session) once(ctx context.Context, request func() error) error {
	err := request()
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return s.explain(err)
}

// try makes a request, and repeats it a few times if its failure may pass.
func (s *session) try(ctx context.Context, request func() error) error {
	for attempt := 0; ; attempt++ {
		err := s.once(ctx, request)
		if attempt == quickTries-1 || !errors.Is(err, volume.ErrUnavailable) {
			return err
		}
		if err := pause(ctx, firstPause<<attempt); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, about time.Duration) error {
	select {
	case <-time.After(about/2 + rand.N(about)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A retrier is the way in which a caller repeats a request: session.try or patience.try.
type retrier = func(ctx context.Context, request func() error) error

// patience outlasts outages, and says when one begins and ends.
type patience struct {
	*session
	log   *zap.Logger
	stats *flow.StageStats
	limit time.Duration // for ever unless positive

	mu      sync.Mutex
	waiting int // requests
}

func (p *patience) try(ctx context.Context, request func() error) error {
	start := time.Now()
	err := p.session.try(ctx, request)
	if !errors.Is(err, volume.ErrUnavailable) {
		return err
	}
	p.wait(1, err)
	defer func() { p.wait(-1, err) }()
	for delay := firstPause << quickTries; errors.Is(err, volume.ErrUnavailable); delay = min(2*delay, lastPause) {
		if p.limit > 0 && time.Since(start) > p.limit {
			return fmt.Errorf("gave up after %v (--give-up): %w", p.limit, err)
		}
		if stopped := pause(ctx, delay); stopped != nil {
			return fmt.Errorf("%w while waiting for S3: %w", stopped, err)
		}
		err = p.once(ctx, request)
	}
	return err
}

func (p *patience) wait(change int, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting += change
	p.stats.Down.Store(p.waiting > 0)
	switch {
	case p.waiting == 1 && change > 0:
		limit := "for ever"
		if p.limit > 0 {
			limit = "for " + p.limit.String()
		}
		p.log.Warn("S3 is unavailable; trying again "+limit+", and nothing is lost meanwhile", zap.String("cause", cause.Error()))
	case p.waiting == 0 && cause == nil:
		p.log.Info("S3 is available again")
	}
}
