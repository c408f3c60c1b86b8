package filesource

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// gatherHints is the least time between two looks of a Lookout.
const gatherHints = 100 * time.Millisecond

// A Lookout finds the files of an input for others to read, each as part of a Share.
type Lookout struct {
	finder  *discover.Finder
	watcher *discover.Watcher
}

// A Sighted file is one that is ready.
type Sighted struct {
	Handed
	// ID stays with the file when it is renamed. It is 0 if there is no such thing.
	ID uint64
	// Since is when it last changed, if it has not been seen before.
	Since time.Time
}

// A Sighting is the result of one look.
type Sighting struct {
	// Files are those that were wanted, in path order.
	Files []Sighted
	// Absent are paths that were looked at, and are empty.
	Absent []string
	// Listed is nil unless everything was looked for. It then reports whether a
	// file at this path would have been shown to wanted.
	Listed func(path string) bool
}

// NewLookout returns a lookout that has not started.
func NewLookout(input Input, log *zap.Logger) *Lookout {
	finder := input.finder(log, new(flow.StageStats))
	return &Lookout{finder, finder.NewWatcher()}
}

// Hint has a path looked at soon.
func (l *Lookout) Hint(path string) { l.watcher.Changed(path) }

// Run lists the input and, under Watch, goes on looking until ctx ends. wanted is
// shown each file, from any goroutine, and report follows each look.
func (l *Lookout) Run(ctx context.Context, wanted func(path string, version uint64) bool, report func(Sighting)) error {
	f := l.finder
	if err := f.Resolve(ctx); err != nil {
		return err
	}
	if f.Watch {
		defer l.watcher.Listen(ctx)()
	}
	for {
		scope := l.watcher.NextScope()
		listing, err := l.watcher.List(ctx, scope, func(info filestore.Info) bool { return wanted(info.Path, discover.VersionOf(info)) })
		if err != nil {
			return err
		}
		report(sight(listing, scope.Complete))
		if !f.Watch {
			return nil
		}
		time.Sleep(gatherHints)
		if err := l.watcher.Wait(ctx); err != nil {
			return err
		}
	}
}

func sight(l *discover.Listing, everywhere bool) Sighting {
	sighting := Sighting{Absent: l.Absent}
	for i := range l.Files {
		if f := &l.Files[i]; f.Kind == filestore.Stream {
			l.Warn("skipped a pipe, which workers cannot share", f.Path)
		} else if !f.AwaitsMarker {
			handed := Handed{Path: f.Path, Version: f.Version(), Size: f.Size, Tag: f.Tag, Modified: f.Modified}
			if f.Root.Mutable != nil && !l.First {
				handed.Activity, _ = l.Activity(f, nil) // without it the writers are unknown, which is safe
			}
			sighting.Files = append(sighting.Files, Sighted{handed, f.ID, l.QuietSince(f)})
		}
	}
	if everywhere {
		sighting.Listed = func(path string) bool { return discover.RootOf(l.Complete, path) != nil }
	}
	return sighting
}

// Found is a file that an input names.
type Found struct {
	// Path is canonical, and Name is the path as the user would write it.
	Path, Name string
	Size       int64
}

// Discover lists the files of an input that are ready, in reading order.
func Discover(ctx context.Context, input Input) ([]Found, error) {
	f := input.finder(zap.NewNop(), new(flow.StageStats))
	if err := f.Resolve(ctx); err != nil {
		return nil, err
	}
	listing, err := f.List(ctx, discover.Scope{Complete: true}, func(filestore.Info) bool { return true })
	if err != nil {
		return nil, err
	}
	var all []Found
	for _, file := range listing.Files {
		if !file.AwaitsMarker {
			all = append(all, Found{file.Path, file.Root.Name(file.Path), file.Size})
		}
	}
	return all, nil
}
