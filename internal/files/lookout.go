package files

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/volume"
)

// gatherHints is the least time between two looks of a Lookout.
const gatherHints = 100 * time.Millisecond

// A Lookout finds the files of an input for others to read, each as part of a Share.
type Lookout struct {
	finder  *finder
	changes *hints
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
	return &Lookout{newFinder(input, log, new(flow.StageStats)), newHints()}
}

// Hint has a path looked at soon.
func (l *Lookout) Hint(path string) { l.changes.add(path) }

// Run lists the input and, under Watch, goes on looking until ctx ends. wanted is
// shown each file, from any goroutine, and report follows each look.
func (l *Lookout) Run(ctx context.Context, wanted func(path string, version uint64) bool, report func(Sighting)) error {
	f := l.finder
	if err := f.resolve(ctx); err != nil {
		return err
	}
	var listeners sync.WaitGroup
	defer listeners.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if f.Watch {
		f.listenEverywhere(ctx, &listeners, l.changes)
	}
	for nextListing := (time.Time{}); ; {
		first, search := nextListing.IsZero(), f.newSearch(func(info volume.Info) bool { return wanted(info.Path, stampOf(info)) })
		var err error
		paths, everywhere := l.changes.take(nil)
		if everywhere = everywhere || !time.Now().Before(nextListing); everywhere {
			err = search.everywhere(ctx)
			nextListing = time.Now().Add(search.gap())
		} else {
			err = search.at(ctx, paths)
		}
		if err != nil && (first || ctx.Err() != nil) {
			return err
		} else if err != nil {
			f.warn("cannot look for new files, and will try again", err.Error())
		}
		if report(search.sighting(first, everywhere)); !f.Watch {
			return nil
		}
		time.Sleep(gatherHints)
		select {
		case <-time.After(time.Until(nextListing)):
		case <-l.changes.arrived:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *search) sighting(first, everywhere bool) Sighting {
	now, sighting := time.Now(), Sighting{Absent: s.absent}
	for i := range s.files {
		if f := &s.files[i]; f.Kind == volume.Stream {
			s.warn("skipped a pipe, which workers cannot share", f.Path)
		} else if !f.held {
			handed := Handed{Path: f.Path, Version: f.stamp(), Size: f.Size, Tag: f.Tag, Modified: f.Modified}
			sighting.Files = append(sighting.Files, Sighted{handed, f.ID, f.quietSince(now, first)})
		}
	}
	if everywhere {
		sighting.Listed = func(path string) bool { return rootOf(s.listed, path) != nil }
	}
	return sighting
}
