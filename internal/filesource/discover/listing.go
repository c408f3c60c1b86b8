package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink"
)

// A Listing is one look at an input: at all of it, or at some paths.
type Listing struct {
	*Finder
	// wanted is shown each input file, and says whether to keep it.
	wanted func(filestore.Info) bool

	mu      sync.Mutex
	Files   []File   // in path order, once the search has ended
	Absent  []string // paths that were looked at and are not there
	Listed  []*Root  // roots of which every file has been shown to wanted
	skipped int64
	// Pause is how long the listings' lengths ask to be left until the next.
	Pause   time.Duration
	markers map[string]*marker
}

// NewListing prepares a search that keeps the files that are wanted.
func (f *Finder) NewListing(wanted func(filestore.Info) bool) *Listing {
	return &Listing{Finder: f, wanted: wanted, markers: map[string]*marker{}}
}

// Everywhere lists every root. What the others hold is found even if one fails.
func (s *Listing) Everywhere(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(ParallelCalls)
	failures := make([]error, len(s.Roots))
	for i, r := range s.Roots {
		group.Go(func() error {
			if err := flow.Guard(func() error { return s.inRoot(ctx, r) }); err != nil {
				failures[i] = fmt.Errorf("input %s: %w", r.Typed, err)
			}
			return nil
		})
	}
	err := cmp.Or(group.Wait(), s.finish(ctx), cmp.Or(failures...))
	s.stats.Skipped.Store(s.skipped)
	return err
}

func (s *Listing) inRoot(ctx context.Context, r *Root) error {
	if r.Base == Stdin {
		s.keep(r, filestore.Info{Path: Stdin, Kind: filestore.Stream})
		return nil
	}
	info, err := filestore.Info{Kind: filestore.Folder}, error(nil)
	if !r.Remote() || r.pattern == "" && !strings.HasSuffix(r.Typed, "/") {
		info, err = r.Stat(ctx, r.Base)
	}
	if err != nil || info.Kind != filestore.Folder {
		s.followAbove(r)
	}
	matches := 1
	switch {
	case err == nil && info.Kind != filestore.Folder && r.pattern == "":
		s.keep(r, info)
	case err == nil || r.Remote() && errors.Is(err, fs.ErrNotExist):
		matches, err = s.inFolder(ctx, r, r.Base)
	}
	missing := errors.Is(err, fs.ErrNotExist)
	if err == nil || missing && r.Remote() {
		s.mu.Lock()
		s.Listed = append(s.Listed, r)
		s.mu.Unlock()
	}
	if err == nil && matches == 0 && r.pattern != "" {
		missing, err = true, errors.New("no file matches")
	}
	if missing && s.Watch {
		s.Warn("waiting for an input that does not exist yet", r.Typed)
		return nil
	}
	if missing && r.Remote() && r.pattern == "" {
		return fmt.Errorf("%w; for the keys that start so, write '%s*'", err, strings.TrimSuffix(r.Typed, "/"))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok && !r.Remote() {
		return failure.Err
	}
	return err
}

// followAbove asks for hints from the nearest folder above a root.
func (s *Listing) followAbove(r *Root) {
	folder, _ := filestore.Split(r.Base)
	for folder != "" && errors.Is(s.follow(r, folder), fs.ErrNotExist) {
		folder, _ = filestore.Split(folder)
	}
}

// inFolder lists a folder of a root, and counts its input files.
func (s *Listing) inFolder(ctx context.Context, r *Root, folder string) (matches int, err error) {
	rules := filter{Rules: &s.Rules, root: r}
	var table error
	refuseTable := func(folder string) {
		for _, log := range []string{"/_delta_log/", "/_spark_metadata/"} {
			if at := strings.Index(folder[len(r.Base):]+"/", log); at >= 0 && rules.enters(folder[:len(r.Base)+at]) {
				table = errTable
			}
		}
	}
	listing := filestore.Listing{Folder: folder, Enter: func(folder string) bool {
		if !rules.enters(folder) {
			refuseTable(folder)
			return false
		}
		_ = s.follow(r, folder)
		return true
	}}
	if folder == r.Base && r.pattern != "" {
		listing.Prefix = r.pattern[:max(0, strings.IndexAny(r.pattern, globMarks+`\`))]
	}
	_ = s.follow(r, folder)
	var pause time.Duration
	err = r.list(ctx, listing, func(info filestore.Info) error {
		pause += r.pausePerFile()
		parent, name := filestore.Split(info.Path)
		switch {
		case name == filesink.Success || s.ReadyMarker != "" && strings.HasSuffix(name, s.ReadyMarker):
			s.noteMarker(info)
		case info.Kind != filestore.File:
		case rules.admits(info.Path):
			matches++
			s.keep(r, info)
		case len(parent) > len(r.Base) && !rules.enters(parent):
			refuseTable(parent)
		}
		return table
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Pause += pause; table != nil {
		s.Files = slices.DeleteFunc(s.Files, func(f File) bool { return f.Root == r })
		return 0, table
	}
	return matches, err
}

// At looks at some paths. A folder among them is listed.
func (s *Listing) At(ctx context.Context, paths []string) error {
	var group errgroup.Group
	group.SetLimit(ParallelCalls)
	var failure error
	for _, path := range paths {
		for _, r := range s.Roots {
			if _, ok := filestore.Below(r.Base, path); !ok && path != r.Base {
				continue
			}
			if r.Remote() {
				group.Go(func() error { return flow.Guard(func() error { return s.atPath(ctx, r, path) }) })
			} else {
				failure = cmp.Or(failure, s.atPath(ctx, r, path))
			}
		}
	}
	return cmp.Or(group.Wait(), s.finish(ctx), failure)
}

func (s *Listing) atPath(ctx context.Context, r *Root, path string) error {
	rules := filter{Rules: &s.Rules, root: r}
	folder, name := filestore.Split(path)
	if name == filesink.Success && s.ReadySuccess && rules.enters(folder) {
		_, err := s.inFolder(ctx, r, folder)
		return err
	}
	if s.ReadyMarker != "" {
		path = strings.TrimSuffix(path, s.ReadyMarker)
	}
	admitted := path == r.Base && r.pattern == "" || rules.admits(path)
	if !admitted && (r.Remote() || !rules.enters(path)) {
		return nil
	}
	switch info, err := s.examine(ctx, r, path); {
	case errors.Is(err, fs.ErrNotExist):
		s.mu.Lock()
		defer s.mu.Unlock()
		s.Absent = append(s.Absent, path)
	case err != nil:
		return err
	case info.Kind == filestore.Folder && rules.enters(path):
		if _, err = s.inFolder(ctx, r, path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	case info.Kind == filestore.File && admitted:
		s.keep(r, info)
	}
	return nil
}

func (s *Listing) keep(r *Root, info filestore.Info) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if info.Path != r.Base && isTemporary(info.Path) {
		s.skipped++
		return
	}
	outside := info.Modified.Before(s.Since) && !s.Since.IsZero() || !info.Modified.Before(s.Until) && !s.Until.IsZero()
	if s.wanted(info) && (!outside || info.Kind == filestore.Stream || info.Err != nil) {
		if len(s.Files) == cap(s.Files) {
			s.Files = slices.Grow(s.Files, len(s.Files)) // append alone would copy a long list five times over
		}
		s.Files = append(s.Files, File{Info: info, Root: r})
	}
}

// finish puts the files in order, each once.
func (s *Listing) finish(ctx context.Context) error {
	s.Files = s.InOrder(s.Files)
	s.dropAliases(ctx)
	return s.applyMarkers(ctx)
}

// examine describes a path, without asking if it can.
func (s *Listing) examine(ctx context.Context, r *Root, path string) (filestore.Info, error) {
	if info, ok := s.Known[path]; ok {
		return info, nil
	}
	return r.Stat(ctx, path)
}

// Interval is how long to leave until the next listing.
func (s *Listing) Interval() time.Duration { return cmp.Or(s.Poll, max(s.poll, min(s.Pause, maxPoll))) }

// InOrder sorts files by path. Of those with one path it keeps the first root's.
func (f *Finder) InOrder(files []File) []File {
	slices.SortFunc(files, func(a, b File) int {
		if order := strings.Compare(a.Path, b.Path); order != 0 {
			return order
		}
		return slices.Index(f.Roots, a.Root) - slices.Index(f.Roots, b.Root)
	})
	return slices.CompactFunc(files, func(a, b File) bool { return a.Path == b.Path })
}
