package files

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/volume"
)

const (
	// By default, listings take at most one part in listingShare of the time,
	// unless that would put them more than maxPoll apart.
	listingShare = 150
	maxPoll      = 5 * time.Minute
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
	changes := &hints{arrived: make(chan struct{}, 1), paths: map[string]struct{}{}}
	poll := maxPoll
	for _, p := range s.places {
		if slices.ContainsFunc(s.roots, func(r *root) bool { return r.place == p }) {
			poll = min(poll, max(p.Poll, dueSlack))
			listeners.Go(func() { s.listen(ctx, p, changes) })
		}
	}
	s.follows = true

	var nextListing time.Time
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		paths, everywhere := changes.take(s.takeDue())
		if everywhere || !time.Now().Before(nextListing) {
			paths = nil
		}
		took, err := s.round(ctx, r, paths)
		if err != nil {
			return err
		}
		if paths == nil {
			pause := s.Poll
			if pause <= 0 {
				pause = min(max(poll, listingShare*took), maxPoll)
			}
			nextListing = s.looked.Add(pause)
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

func (s *source) listen(ctx context.Context, p *place, changes *hints) {
	notifier, ok := p.Volume.(volume.Notifier)
	if !ok {
		return
	}
	err := flow.Guard(func() error {
		return notifier.Notify(ctx, func(path string) {
			for _, r := range s.roots {
				_, inside := below(r.base, path)
				_, above := below(path, r.base)
				switch {
				case inside || path == r.base || path == r.base+s.ReadyMarker:
					changes.add(path)
				case above || path == "":
					changes.add("")
				}
			}
		})
	})
	if err != nil && ctx.Err() == nil {
		s.log.Warn("no change events, so the input is polled", zap.Error(err))
	}
}

// readOnly reads the files named by Only, each as soon as it can be.
func (s *source) readOnly(ctx context.Context, r jobReader) error {
	for paths := s.Only; ; paths = s.takeDue() {
		if _, err := s.round(ctx, r, append([]string{}, paths...)); err != nil || s.nextDue.IsZero() {
			return err
		}
		select {
		case <-time.After(time.Until(s.nextDue)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A wait is a file that is to be looked at again, even if it does not change.
type wait struct {
	root  *root
	stamp uint64
	size  int64
	// began is when the wait did, and changed when the file was last seen to change.
	began, changed time.Time
	due            time.Time // zero if only a change can end the wait
}

// quietSince returns when a file last changed, as far as the source can vouch.
func (s *source) quietSince(f *file) time.Time {
	if w := s.waits[f.Path]; w != nil && w.stamp == f.stamp() {
		return w.changed
	}
	// A file server's clock may differ from ours, so it is trusted only for what
	// happened before we were there to see it.
	changed := f.Modified
	if f.Changed != 0 {
		changed = time.Unix(0, f.Changed)
	}
	if s.backlog && changed.Before(s.looked) && (f.Changed != 0 || f.root.living == nil) {
		return changed
	}
	return s.looked
}

// settled reports whether a file has been quiet for long enough to be finished.
func (s *source) settled(f *file) bool {
	return f.root.living == nil || f.ready || !s.patient() || s.looked.Sub(s.quietSince(f)) >= s.Settle
}

// finished reports whether a file has settled and has no writer.
func (s *source) finished(f *file) bool { return s.settled(f) && s.idle(f) }

func (s *source) idle(f *file) bool {
	if f.root.living == nil || f.Kind == volume.Stream || f.Err != nil || s.stage.Pipeline().Atomic() || f.root.living.Idle(f.Info) {
		return true
	}
	// A file that cannot be opened has to fail, not wait.
	content, err := f.root.Open(context.Background(), f.Info)
	if err == nil {
		_ = content.Close()
	}
	return err != nil && !passing(err)
}

// overdue reports whether a file has been changing for as long as settling takes.
func (s *source) overdue(f *file) bool {
	w := s.waits[f.Path]
	return w != nil && s.looked.Sub(w.began) >= s.Settle
}

// wait has a file looked at again when it may have settled.
func (s *source) wait(f *file) {
	due := s.quietSince(f).Add(s.Settle)
	if !due.After(s.looked) {
		due = s.looked.Add(s.Settle / 2) // for its writer to leave
	}
	if f.held {
		due = time.Time{}
	}
	s.waitUntil(f, due)
}

func (s *source) waitUntil(f *file, due time.Time) {
	w := &wait{root: f.root, stamp: f.stamp(), size: f.Size, began: s.looked, changed: s.quietSince(f), due: due}
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.waits[f.Path]; earlier != nil {
		w.began = earlier.began
	}
	s.waits[f.Path] = w
	s.dueBy(due)
}

func (s *source) dueBy(due time.Time) {
	if !due.IsZero() && (s.nextDue.IsZero() || due.Before(s.nextDue)) {
		s.nextDue = due
	}
}

func (s *source) endWait(path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waits, path)
}

// takeDue returns the paths whose time has come.
func (s *source) takeDue() (paths []string) {
	now := time.Now()
	if s.nextDue.IsZero() || now.Before(s.nextDue) {
		return nil
	}
	s.nextDue = time.Time{}
	for path, w := range s.waits {
		if !w.due.IsZero() && !now.Before(w.due) {
			paths, w.due = append(paths, path), time.Time{}
		}
		s.dueBy(w.due)
	}
	if soonest := now.Add(dueSlack); !s.nextDue.IsZero() && s.nextDue.Before(soonest) {
		s.nextDue = soonest
	}
	return paths
}
