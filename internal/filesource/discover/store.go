package discover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
)

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// A Store is a volume whose calls are repeated while it is unavailable.
type Store struct {
	filestore.Volume
	filestore.Traits
	Mutable filestore.Mutable // nil if files appear whole
	finder  *Finder

	latency latency
}

// Remote reports whether each call is a request to a server.
func (p *Store) Remote() bool { return p.Ahead > 0 }

// pausePerFile keeps listings to about a hundredth of a core, or to a request every
// two seconds.
func (p *Store) pausePerFile() time.Duration {
	if p.Remote() {
		return 2 * time.Millisecond
	}
	return 300 * time.Microsecond
}

// Stat is Volume.Stat.
func (p *Store) Stat(ctx context.Context, path string) (info filestore.Info, err error) {
	err = p.Retry(ctx, func() error { info, err = p.Volume.Stat(ctx, path); return err })
	return info, err
}

// list is Volume.List, and may visit a file more than once.
func (p *Store) list(ctx context.Context, listing filestore.Listing, visit func(filestore.Info) error) error {
	return p.Retry(ctx, func() error { return p.List(ctx, listing, visit) })
}

// Open is Volume.Open. Reads from a remote file are repeated too.
func (p *Store) Open(ctx context.Context, info filestore.Info) (content filestore.Content, err error) {
	if info.Err != nil {
		return nil, info.Err
	}
	err = p.Retry(ctx, func() error { content, err = p.Volume.Open(ctx, info); return err })
	if err == nil && p.Remote() {
		content = retried{content, p, ctx}
	}
	return content, err
}

type retried struct {
	filestore.Content
	place *Store
	ctx   context.Context
}

func (r retried) ReadAt(data []byte, offset int64) (n int, err error) {
	err = r.place.Retry(r.ctx, func() error { n, err = r.Content.ReadAt(data, offset); return err })
	return n, err
}

// Retry repeats a call while the volume is unavailable: under Watch for ever.
func (p *Store) Retry(ctx context.Context, call func() error) error {
	err := call()
	if !errors.Is(err, filestore.ErrUnavailable) {
		return err
	}
	f, start := p.finder, time.Now()
	for pause := firstRetry; errors.Is(err, filestore.ErrUnavailable); pause = min(2*pause, lastRetry) {
		if !f.Watch && time.Since(start) >= f.GiveUp {
			return fmt.Errorf("gave up after %v: %w", f.GiveUp, err)
		}
		if pause > 4*firstRetry && !f.stats.Down.Swap(true) {
			f.log.Warn("input unavailable, retrying", zap.Error(err))
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			f.stats.Down.Store(false) // a later call that succeeds at once would not
			return ctx.Err()
		}
		err = call()
	}
	if f.stats.Down.Swap(false) {
		f.log.Info("input available again")
	}
	return err
}
