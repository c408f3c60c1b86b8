package filesource

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// minListingGap is the least time between two listings of an Assigner, so that files that
// arrive together are assigned together.
const minListingGap = 100 * time.Millisecond

// An Assigner watches an input on behalf of runs that each read an Assignment of it. It says which
// files are new, changed, gone or due for another look. Its user decides which run gets them.
type Assigner struct {
	finder  *discover.Finder
	watcher *discover.Watcher
	settle  time.Duration

	mu    sync.Mutex
	files map[string]*watchedFile
	// listing counts the complete listings.
	listing uint32
	shelved map[uint64]shelvedFile
	shelves map[int]*shelf
}

// A watchedFile is a path at which there is a file, or lately was.
type watchedFile struct {
	// version is the last that was reported, or 0 if the file has gone.
	version uint64
	// listing is the last complete listing that showed it.
	listing uint32
	// due has it reported again even if it has not changed.
	due bool
	// changed is when it last changed, and postponed is since when runs have left it for later.
	changed, postponed time.Time
}

// A Change is a file that needs to be assigned.
type Change struct {
	AssignedFile
	// ID stays with the file when it is renamed. It is 0 if there is no such thing.
	ID uint64
}

// Findings are what a listing has shown.
type Findings struct {
	Changes []Change
	// Depleted are the shelves from which files have gone.
	Depleted []int
	// Partial says that the listing goes on.
	Partial bool
}

// NewAssigner returns an Assigner that knows no file yet.
func NewAssigner(input Input, log *zap.Logger) *Assigner {
	finder := input.finder(log, new(flow.StageStats))
	return &Assigner{
		finder: finder, watcher: finder.NewWatcher(), settle: input.withDefaults().Settle, listing: 1,
		files: map[string]*watchedFile{}, shelved: map[uint64]shelvedFile{}, shelves: map[int]*shelf{},
	}
}

// Restore says that a version of a file has been dealt with. Version 0 asks for another look.
func (a *Assigner) Restore(path string, version uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.files[path] = &watchedFile{version: version, due: version == 0}
}

// Run lists the input and, under Watch, goes on until ctx ends. It calls report after each listing,
// and also during a long first one.
func (a *Assigner) Run(ctx context.Context, report func(Findings)) error {
	if err := a.finder.Resolve(ctx); err != nil {
		return err
	}
	for _, r := range a.finder.Roots {
		if r.Table != nil {
			return option.Errorf("input %s is a table, which workers cannot share: read it without --cluster", r.Typed)
		}
	}
	if a.finder.Watch {
		defer a.watcher.Listen(ctx)()
	}
	a.finder.Early = func(some *discover.Listing) { report(Findings{Changes: a.changesIn(some), Partial: true}) }
	for {
		findings, err := a.list(ctx, a.watcher.NextScope())
		if err != nil {
			return err
		}
		a.finder.Early = nil
		report(findings)
		if !a.finder.Watch {
			return nil
		}
		retry.Sleep(ctx, minListingGap)
		if err := a.watcher.Wait(ctx); err != nil {
			return err
		}
	}
}

func (a *Assigner) list(ctx context.Context, scope discover.Scope) (Findings, error) {
	a.markDue(scope.Due)
	listing, err := a.watcher.List(ctx, scope, a.wanted)
	if err != nil {
		return Findings{}, err
	}
	changes := a.changesIn(listing)
	gone, depleted := a.gone(listing, scope.Complete)
	return Findings{Changes: append(changes, gone...), Depleted: depleted}, nil
}

func (a *Assigner) changesIn(listing *discover.Listing) (changes []Change) {
	for i := range listing.Files {
		switch f := &listing.Files[i]; {
		case f.Kind == filestore.Stream:
			listing.Warn("skipped a pipe, which several processes cannot share", f.Path)
		case !f.AwaitsMarker:
			changes = append(changes, a.found(listing, f))
		}
	}
	return changes
}

func (a *Assigner) markDue(paths []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, path := range paths {
		if w := a.files[path]; w != nil {
			w.due = true
		}
	}
}

func (a *Assigner) wanted(info filestore.Info) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	w := a.files[info.Path]
	if shelved := a.isShelved(info); w == nil {
		return !shelved
	}
	w.listing = a.listing
	return w.due || w.version != discover.VersionOf(info)
}

func (a *Assigner) found(listing *discover.Listing, f *discover.File) Change {
	change := Change{AssignedFile{Path: f.Path, Version: f.Version(), Size: f.Size, Tag: f.Tag, Modified: f.Modified}, f.ID}
	if f.Root.Mutable != nil && !listing.First {
		change.Activity, _ = listing.Activity(f, nil) // without it the writers are unknown, which is safe
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	w := a.files[f.Path]
	if w == nil {
		w = &watchedFile{listing: a.listing}
		a.files[f.Path] = w
	}
	if w.version != change.Version || w.changed.IsZero() {
		w.changed = listing.QuietSince(f)
	}
	w.version, w.due = change.Version, false
	return change
}

// gone returns the known files that a listing shows to have gone. A run has to be told,
// so that its ledger starts to forget them.
func (a *Assigner) gone(listing *discover.Listing, complete bool) (changes []Change, depleted []int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	add := func(path string) {
		if w := a.files[path]; w != nil && (w.version != 0 || w.due) {
			w.version, w.due = 0, false
			changes = append(changes, Change{AssignedFile: AssignedFile{Path: path}})
		}
	}
	for _, path := range listing.Absent {
		add(path)
	}
	if !complete {
		return changes, nil
	}
	for path, w := range a.files {
		if w.listing != a.listing && discover.RootOf(listing.Complete, path) != nil {
			add(path)
		}
	}
	a.listing++
	return changes, a.depleted(listing)
}

// Assign returns a file with its times as of now, ready to be put in an Assignment.
func (a *Assigner) Assign(f AssignedFile) AssignedFile {
	a.mu.Lock()
	defer a.mu.Unlock()
	if w := a.files[f.Path]; w != nil {
		f.Quiet, f.Overdue = time.Since(w.changed), !w.postponed.IsZero() && time.Since(w.postponed) >= a.settle
	}
	a.watcher.Revisit(f.Path, time.Time{})
	return f
}

// Postpone has a file reported again after a pause, as an Assignment's Again asks.
func (a *Assigner) Postpone(path string, pause time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if w := a.files[path]; w != nil {
		if w.postponed.IsZero() {
			w.postponed = time.Now()
		}
		a.watcher.Revisit(path, time.Now().Add(pause))
		a.watcher.Wake()
	}
}

// Done says that a run has dealt with a file, and wants no further look at it. It reports
// whether the path is forgotten, because its file has gone and no other has come.
func (a *Assigner) Done(f AssignedFile) (forgotten bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	w := a.files[f.Path]
	if w != nil && (w.version != 0 || f.Version != 0) {
		w.postponed = time.Time{}
		return false
	}
	delete(a.files, f.Path)
	return f.Version == 0
}

// Settle returns how long a file must be quiet before it is read.
func (a *Assigner) Settle() time.Duration { return a.settle }
