package filesource

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// plan turns what a search found into the round's jobs.
func (s *source) plan(ctx context.Context, found *discover.Listing) error {
	s.endAbsentWaits(found)
	absentees := s.compareShare(found)
	files := slices.DeleteFunc(found.Files, func(f discover.File) bool {
		if f.AwaitsMarker {
			s.wait(&f)
		}
		return f.AwaitsMarker
	})
	if s.ledger == nil {
		s.jobs = make([]job, len(files))
		for i := range files {
			s.jobs[i] = job{File: &files[i], settled: true}
		}
		return nil
	}
	// Renames come first and rotated files last, so that each file meets its own entry.
	for i := range files {
		s.followRename(ctx, &files[i])
	}
	files = s.finder.InOrder(files)
	for _, path := range found.Absent {
		if e, known := s.ledger.Get(path); known && e.Gone == 0 {
			s.markGone(e)
		}
	}
	s.ledger.Start(s.skippedAtStart(ctx, files))
	s.jobs = append(make([]job, 0, len(files)), absentees...)
	s.planRedos(ctx)
	var rotated []*discover.File
	for i := range files {
		if f := &files[i]; discover.Original(f.Path) != f.Path {
			rotated = append(rotated, f)
		} else if err := s.judge(ctx, f); err != nil {
			return err
		}
	}
	s.queuedNames = map[string]bool{}
	for i := 0; i < len(s.jobs) && len(rotated) > 0; i++ {
		_, name := filestore.Split(s.jobs[i].Path)
		s.queuedNames[name] = true
	}
	for _, f := range rotated {
		if err := s.judge(ctx, f); err != nil {
			return err
		}
	}
	s.queuedNames = nil
	s.sweep(ctx, found.Listed)
	slices.SortStableFunc(s.jobs, func(a, b job) int { return strings.Compare(a.Path, b.Path) })
	return nil
}

// skippedAtStart yields the entries for --start end. Local files are still read, without
// being decoded, so that they can be recognised when they grow or are rotated.
func (s *source) skippedAtStart(ctx context.Context, files []discover.File) iter.Seq[ledger.Entry] {
	return func(yield func(ledger.Entry) bool) {
		for i := 0; i < len(files) && s.StartAtEnd && s.Watch; i++ {
			f := &files[i]
			e := ledger.Entry{Key: f.Path, Status: ledger.Skipped}
			if f.Root.Mutable != nil {
				e.Status, e.Flags = ledger.Reading, ledger.SkippedAtStart
			}
			if s.describe(ctx, &e, f); f.Kind == filestore.File && !yield(e) {
				return
			}
		}
	}
}

// planRedos queues the moved files that are to be read again. The others are found
// where they lie, like any unfinished file.
func (s *source) planRedos(ctx context.Context) {
	for _, key := range s.redos {
		e, _ := s.ledger.Get(key)
		r := discover.RootOf(s.finder.Roots, e.Path())
		if e.MovedTo == "" || r == nil {
			continue
		}
		info, err := r.Stat(ctx, e.MovedTo)
		info.Path = e.MovedTo
		s.jobs = append(s.jobs, job{File: &discover.File{Info: info, Root: r}, entry: &e, settled: true, refusal: err})
	}
	s.redos = nil
}

// wanted reports whether a file needs to be judged.
func (s *source) wanted(info filestore.Info) bool {
	if info.Kind == filestore.Stream {
		return s.backlog
	}
	if s.ledger == nil {
		return true
	}
	status, stands := s.ledger.MarkSeen(info.Path, discover.VersionOf(info))
	return !stands || status == ledger.Done && s.After.active()
}
