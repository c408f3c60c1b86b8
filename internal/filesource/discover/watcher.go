package discover

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
)

const (
	// minPoll and maxPoll bound the default time between complete listings.
	minPoll, maxPoll = 20 * time.Millisecond, 5 * time.Minute
	// maxChanged is how many changed paths are kept. Past that, everything is listed.
	maxChanged = 100_000
	// dueSlack gathers the files that are due at about the same time into one listing.
	dueSlack = 20 * time.Millisecond
	// pausePerListing is to an empty listing what pausePerFile is to a file.
	pausePerListing = 40 * time.Millisecond
)

// localWatchers counts the watchers in this process that get the events of local files. Their
// listings only confirm those events, so together they take no more time than one would.
var localWatchers atomic.Int64

// A Watcher says when and where to look for changes to an input. Complete listings are
// the truth. Between them it lists single paths: those that change events name, and
// those that its user has asked to see again.
type Watcher struct {
	finder *Finder
	// poll is how often the stores want to be listed.
	poll time.Duration
	// local says that it is one of localWatchers.
	local bool
	// interval is the current time between complete listings.
	interval     time.Duration
	nextComplete time.Time
	wake         chan struct{}

	mu         sync.Mutex
	changed    map[string]struct{}
	everywhere bool
	due        map[string]time.Time
	nextDue    time.Time
}

// NewWatcher returns a watcher whose first listing is a complete one.
func (f *Finder) NewWatcher() *Watcher {
	return &Watcher{finder: f, poll: time.Hour, wake: make(chan struct{}, 1), changed: map[string]struct{}{}, due: map[string]time.Time{}}
}

// Changed has a path listed soon, or the whole input if the path is empty.
func (w *Watcher) Changed(path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if path == "" || len(w.changed) >= maxChanged {
		w.everywhere = true
	} else {
		w.changed[path] = struct{}{}
	}
	w.Wake()
}

// Revisit has a path listed at a time, in place of any earlier request. A zero time cancels that request.
func (w *Watcher) Revisit(path string, at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at.IsZero() {
		delete(w.due, path)
		return
	}
	w.due[path] = at
	w.dueBy(at)
}

// Wake makes Wait return.
func (w *Watcher) Wake() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *Watcher) dueBy(at time.Time) {
	if w.nextDue.IsZero() || at.Before(w.nextDue) {
		w.nextDue = at
	}
}

// A Scope is what a listing covers.
type Scope struct {
	// Complete stands for the whole input. Paths is then unused.
	Complete bool
	Paths    []string
	// Due are the paths that were to be revisited by now. They are covered too.
	Due []string
}

// NextScope returns what should be listed now, and forgets the requests that it covers.
func (w *Watcher) NextScope() Scope {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	scope := Scope{Complete: w.everywhere || !now.Before(w.nextComplete), Due: w.takeDue(now)}
	for _, path := range scope.Due {
		w.changed[path] = struct{}{}
	}
	scope.Paths = slices.Collect(maps.Keys(w.changed))
	w.changed, w.everywhere = map[string]struct{}{}, false
	return scope
}

func (w *Watcher) takeDue(now time.Time) (paths []string) {
	if w.nextDue.IsZero() || now.Before(w.nextDue) {
		return nil
	}
	w.nextDue = time.Time{}
	for path, at := range w.due {
		if now.Before(at) {
			w.dueBy(at)
		} else {
			paths = append(paths, path)
			delete(w.due, path)
		}
	}
	if soonest := now.Add(dueSlack); !w.nextDue.IsZero() && w.nextDue.Before(soonest) {
		w.nextDue = soonest
	}
	return paths
}

// List lists a scope. Under Watch only the first listing can fail: a later failure is
// logged, and what could be found is returned.
func (w *Watcher) List(ctx context.Context, scope Scope, wanted func(filestore.Info) bool) (*Listing, error) {
	first := w.nextComplete.IsZero()
	listing, err := w.finder.List(ctx, scope, wanted)
	listing.First = first
	if scope.Complete || first {
		pause := listing.pause
		if others := localWatchers.Load() - 1; w.local {
			pause += time.Duration(others) * (pause + pausePerListing)
		}
		w.interval = cmp.Or(w.finder.Poll, max(w.poll, min(pause, maxPoll)))
		w.nextComplete = listing.Time.Add(w.interval)
	}
	if err != nil && (first || !w.finder.Watch || ctx.Err() != nil) {
		return nil, err
	}
	if err != nil {
		w.finder.Warn("cannot look for new files, and will try again", err.Error())
	}
	return listing, nil
}

// Interval returns the time between complete listings.
func (w *Watcher) Interval() time.Duration { return w.interval }

// Wait returns when there may be something to list, or with ctx's error.
func (w *Watcher) Wait(ctx context.Context) error {
	w.mu.Lock()
	until := w.nextComplete
	if !w.nextDue.IsZero() && w.nextDue.Before(until) {
		until = w.nextDue
	}
	w.mu.Unlock()
	select {
	case <-time.After(time.Until(until)):
	case <-w.wake:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Listen gathers change events from the stores of the finder's roots, until stop is called.
func (w *Watcher) Listen(ctx context.Context) (stop func()) {
	var listeners sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	f := w.finder
	f.listening = true
	if slices.ContainsFunc(f.Roots, func(r *Root) bool { return r.Table != nil }) {
		w.poll = tablePoll
	}
	for _, store := range f.stores {
		if !slices.ContainsFunc(f.Roots, func(r *Root) bool { return r.RetryingStore == store }) {
			continue
		}
		w.poll = min(w.poll, max(store.Poll, minPoll))
		if store.Notifier != nil {
			listeners.Go(func() { w.listenTo(ctx, store.Notifier) })
		}
	}
	w.local = !f.NoEvents && !slices.ContainsFunc(f.Roots, func(r *Root) bool { return r.Remote() || r.Table != nil })
	if w.local {
		localWatchers.Add(1)
		context.AfterFunc(ctx, func() { localWatchers.Add(-1) })
	}
	return func() { cancel(); listeners.Wait() }
}

func (w *Watcher) listenTo(ctx context.Context, notifier filestore.Notifier) {
	f := w.finder
	err := flow.Guard(func() error {
		return notifier.Notify(ctx, func(path string) {
			for _, r := range f.Roots {
				_, inside := filestore.Below(r.Base, path)
				_, above := filestore.Below(path, r.Base)
				switch {
				case inside || path == r.Base || path == r.Base+f.ReadyMarker:
					w.Changed(path)
				case above || path == "":
					w.Changed("")
				}
			}
		})
	})
	if err != nil && ctx.Err() == nil {
		f.log.Warn("no change events, so the input is polled", zap.Error(err))
	}
}

// follow asks for a folder's change events, if anything listens to them.
func (f *Finder) follow(r *Root, folder string) error {
	if !f.listening || r.Mutable == nil {
		return nil
	}
	return f.warnIfUnfollowed(r, r.Mutable.Follow(folder))
}

// followLink asks for the change events of a link's target.
func (f *Finder) followLink(r *Root, link filestore.Info) {
	if f.listening && r.Mutable != nil && link.Target != "" {
		_ = f.warnIfUnfollowed(r, r.Mutable.FollowLink(link))
	}
}

func (f *Finder) warnIfUnfollowed(r *Root, err error) error {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		f.Warn("no change events for some folders, so they are polled", r.Typed, zap.Error(err))
	}
	return err
}
