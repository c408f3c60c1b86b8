package files

import (
	"cmp"
	"context"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/volume"
)

const (
	// maxPoll is how far apart long listings may get.
	maxPoll = 5 * time.Minute
	// longListing is the pause that a listing of 100,000 local files asks for.
	longListing = 30 * time.Second
	// maxHints is how many changed paths are kept. Past that, everything is listed.
	maxHints = 100_000
	// dueSlack gathers the files whose waits end at about the same time.
	dueSlack = 20 * time.Millisecond
)

// hints are the paths that may have changed.
type hints struct {
	arrived chan struct{}

	mu         sync.Mutex
	paths      map[string]struct{}
	everywhere bool
}

func newHints() *hints { return &hints{arrived: make(chan struct{}, 1), paths: map[string]struct{}{}} }

func (h *hints) add(path string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if path == "" || len(h.paths) >= maxHints {
		h.everywhere = true
	} else {
		h.paths[path] = struct{}{}
	}
	select {
	case h.arrived <- struct{}{}:
	default:
	}
}

func (h *hints) take(more []string) (paths []string, everywhere bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, path := range more {
		h.paths[path] = struct{}{}
	}
	paths, everywhere = slices.AppendSeq([]string{}, maps.Keys(h.paths)), h.everywhere
	h.paths, h.everywhere = map[string]struct{}{}, false
	return paths, everywhere
}

// watch runs rounds until ctx ends. Listings are the truth; a hint or the end of a
// wait has only its own path looked at.
func (s *source) watch(ctx context.Context, r jobReader) error {
	var listeners sync.WaitGroup
	defer listeners.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes := newHints()
	s.listenEverywhere(ctx, &listeners, changes)

	var nextListing time.Time
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		paths, everywhere := changes.take(s.takeDue())
		if everywhere || !time.Now().Before(nextListing) {
			paths = nil
		}
		pause, err := s.round(ctx, r, paths)
		if err != nil {
			return err
		}
		if s.jobs = nil; pause >= longListing {
			debug.FreeOSMemory() // or an idle process would keep twice its ledger
		}
		if paths == nil {
			nextListing = s.looked.Add(s.listingGap)
		}
		wake := nextListing
		if !s.nextDue.IsZero() && s.nextDue.Before(wake) {
			wake = s.nextDue
		}
		timer.Reset(time.Until(wake))
		select {
		case <-timer.C:
		case <-changes.arrived:
		case request := <-s.requests:
			request(ctx)
			nextListing = time.Time{}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// listenEverywhere gathers hints until ctx ends.
func (f *finder) listenEverywhere(ctx context.Context, listeners *sync.WaitGroup, changes *hints) {
	f.poll, f.follows = time.Hour, true
	for _, p := range f.places {
		if slices.ContainsFunc(f.roots, func(r *root) bool { return r.place == p }) {
			f.poll = min(f.poll, max(p.Poll, dueSlack))
			listeners.Go(func() { f.listen(ctx, p, changes) })
		}
	}
}

// gap is how long to leave until the next listing.
func (s *search) gap() time.Duration { return cmp.Or(s.Poll, max(s.poll, min(s.pause, maxPoll))) }

func (f *finder) listen(ctx context.Context, p *place, changes *hints) {
	notifier, ok := p.Volume.(volume.Notifier)
	if !ok {
		return
	}
	err := flow.Guard(func() error {
		return notifier.Notify(ctx, func(path string) {
			for _, r := range f.roots {
				_, inside := below(r.base, path)
				_, above := below(path, r.base)
				switch {
				case inside || path == r.base || path == r.base+f.ReadyMarker:
					changes.add(path)
				case above || path == "":
					changes.add("")
				}
			}
		})
	})
	if err != nil && ctx.Err() == nil {
		f.log.Warn("no change events, so the input is polled", zap.Error(err))
	}
}
