package discover

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
)

const (
	// minPoll and maxPoll bound the default time between listings.
	minPoll, maxPoll = 20 * time.Millisecond, 5 * time.Minute
	// maxHints is how many changed paths are kept. Past that, everything is listed.
	maxHints = 100_000
)

// Hints are the paths that may have changed.
type Hints struct {
	Arrived chan struct{}

	mu         sync.Mutex
	paths      map[string]struct{}
	everywhere bool
}

// NewHints returns an empty set of hints.
func NewHints() *Hints { return &Hints{Arrived: make(chan struct{}, 1), paths: map[string]struct{}{}} }

// Add notes that a path may have changed, or anything if it is empty.
func (h *Hints) Add(path string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if path == "" || len(h.paths) >= maxHints {
		h.everywhere = true
	} else {
		h.paths[path] = struct{}{}
	}
	select {
	case h.Arrived <- struct{}{}:
	default:
	}
}

// Take empties the hints, and returns their paths together with some more.
func (h *Hints) Take(more []string) (paths []string, everywhere bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, path := range more {
		h.paths[path] = struct{}{}
	}
	paths, everywhere = slices.AppendSeq([]string{}, maps.Keys(h.paths)), h.everywhere
	h.paths, h.everywhere = map[string]struct{}{}, false
	return paths, everywhere
}

// Listen gathers hints from the volumes of the roots, until it is stopped.
func (f *Finder) Listen(ctx context.Context, changes *Hints) (stop func()) {
	var listeners sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	f.poll, f.Watching = time.Hour, true
	for _, p := range f.stores {
		if slices.ContainsFunc(f.Roots, func(r *Root) bool { return r.Store == p }) {
			f.poll = min(f.poll, max(p.Poll, minPoll))
			listeners.Go(func() { f.listenAt(ctx, p, changes) })
		}
	}
	return func() { cancel(); listeners.Wait() }
}

func (f *Finder) listenAt(ctx context.Context, p *Store, changes *Hints) {
	notifier, ok := p.Volume.(filestore.Notifier)
	if !ok {
		return
	}
	err := flow.Guard(func() error {
		return notifier.Notify(ctx, func(path string) {
			for _, r := range f.Roots {
				_, inside := filestore.Below(r.Base, path)
				_, above := filestore.Below(path, r.Base)
				switch {
				case inside || path == r.Base || path == r.Base+f.ReadyMarker:
					changes.Add(path)
				case above || path == "":
					changes.Add("")
				}
			}
		})
	})
	if err != nil && ctx.Err() == nil {
		f.log.Warn("no change events, so the input is polled", zap.Error(err))
	}
}

func (f *Finder) follow(r *Root, folder string) error {
	if !f.Watching || r.Mutable == nil {
		return nil
	}
	err := r.Mutable.Follow(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.Warn("no change events for some folders, so they are polled", r.Typed, zap.Error(err))
	}
	return err
}
