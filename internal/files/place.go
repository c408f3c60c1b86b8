package files

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/volume"
)

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// A place is a volume whose calls are repeated while it is unavailable.
type place struct {
	volume.Volume
	volume.Traits
	living volume.Living // nil if files appear whole
	finder *finder

	distance distance
}

func (p *place) remote() bool { return p.Ahead > 0 }

// pausePerFile keeps listings to about a hundredth of a core, or to a request every
// two seconds.
func (p *place) pausePerFile() time.Duration {
	if p.remote() {
		return 2 * time.Millisecond
	}
	return 300 * time.Microsecond
}

func (p *place) stat(ctx context.Context, path string) (info volume.Info, err error) {
	err = p.retry(ctx, func() error { info, err = p.Stat(ctx, path); return err })
	return info, err
}

// list may visit a file more than once.
func (p *place) list(ctx context.Context, listing volume.Listing, visit func(volume.Info) error) error {
	return p.retry(ctx, func() error { return p.List(ctx, listing, visit) })
}

func (p *place) open(ctx context.Context, info volume.Info) (content volume.Content, err error) {
	if info.Err != nil {
		return nil, info.Err
	}
	err = p.retry(ctx, func() error { content, err = p.Open(ctx, info); return err })
	if err == nil && p.remote() {
		content = retried{content, p, ctx}
	}
	return content, err
}

type retried struct {
	volume.Content
	place *place
	ctx   context.Context
}

func (r retried) ReadAt(data []byte, offset int64) (n int, err error) {
	err = r.place.retry(r.ctx, func() error { n, err = r.Content.ReadAt(data, offset); return err })
	return n, err
}

func (p *place) retry(ctx context.Context, call func() error) error {
	err := call()
	if !errors.Is(err, volume.ErrUnavailable) {
		return err
	}
	f, start := p.finder, time.Now()
	for pause := firstRetry; errors.Is(err, volume.ErrUnavailable); pause = min(2*pause, lastRetry) {
		if !f.Watch && time.Since(start) >= f.GiveUp {
			return fmt.Errorf("gave up after %v: %w", f.GiveUp, err)
		}
		if pause > 4*firstRetry && !f.stats.Down.Swap(true) {
			f.log.Warn("input unavailable, retrying", zap.Error(err))
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
		err = call()
	}
	if f.stats.Down.Swap(false) {
		f.log.Info("input available again")
	}
	return err
}
