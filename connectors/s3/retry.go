package s3

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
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

// try makes a request, and repeats it while its failure may pass: a few times or,
// in a patient session, through an outage.
func (s *session) try(ctx context.Context, request func() error) (err error) {
	start, p := time.Now(), s.patience
	for tries, delay := 1, firstPause; ; tries, delay = tries+1, min(2*delay, lastPause) {
		if err = s.once(ctx, request); !errors.Is(err, filestore.ErrUnavailable) || tries == quickTries && p == nil {
			return err
		}
		if tries == quickTries {
			p.wait(1, err)
			defer func() { p.wait(-1, err) }()
		}
		if tries >= quickTries && p.limit > 0 && time.Since(start) > p.limit {
			return fmt.Errorf("gave up after %v (--give-up): %w", p.limit, err)
		}
		if stopped := pause(ctx, delay); stopped != nil && tries < quickTries {
			return stopped
		} else if stopped != nil {
			return fmt.Errorf("%w while waiting for S3: %w", stopped, err)
		}
	}
}

// call is try for an operation of the SDK.
func call[In, Out, Options any](ctx context.Context, s *session, operation func(context.Context, *In, ...func(*Options)) (*Out, error), input *In) (output *Out, err error) {
	err = s.try(ctx, func() (err error) {
		output, err = operation(ctx, input)
		return err
	})
	return output, err
}

func pause(ctx context.Context, about time.Duration) error {
	select {
	case <-time.After(about/2 + rand.N(about)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// with returns a session that has the same connections and a patience of its own.
func (s session) with(p *patience) *session {
	s.patience = p
	return &s
}

// hasty returns a session for what the next run could also do. It waits out no outage.
func (s *session) hasty() *session { return s.with(nil) }

// patience says how long an outage may last, and reports when one begins and ends.
type patience struct {
	log   *zap.Logger
	stats *flow.StageStats
	limit time.Duration // for ever unless positive

	mu      sync.Mutex
	waiting int // requests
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
