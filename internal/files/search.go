package files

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

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/parts"
	"github.com/streamer/streamer/internal/volume"
)

// A search is one look at an input: at all of it, or at some paths.
type search struct {
	*finder
	// wanted is shown each input file, and says whether to keep it.
	wanted func(volume.Info) bool

	mu      sync.Mutex
	files   []file   // in path order, once the search has ended
	absent  []string // paths that were looked at and are not there
	listed  []*root  // roots of which every file has been shown to wanted
	skipped int64
	// pause is how long the listings' lengths ask to be left until the next.
	pause   time.Duration
	markers map[string]*marker
}

func (f *finder) newSearch(wanted func(volume.Info) bool) *search {
	return &search{finder: f, wanted: wanted, markers: map[string]*marker{}}
}

// everywhere lists every root. What the others hold is found even if one fails.
func (s *search) everywhere(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(searchesAtOnce)
	failures := make([]error, len(s.roots))
	for i, r := range s.roots {
		group.Go(func() error {
			if err := flow.Guard(func() error { return s.inRoot(ctx, r) }); err != nil {
				failures[i] = fmt.Errorf("input %s: %w", r.typed, err)
			}
			return nil
		})
	}
	err := cmp.Or(group.Wait(), s.finish(ctx), cmp.Or(failures...))
	s.stats.Skipped.Store(s.skipped)
	return err
}

func (s *search) inRoot(ctx context.Context, r *root) error {
	if r.base == stdin {
		s.keep(r, volume.Info{Path: stdin, Kind: volume.Stream})
		return nil
	}
	info, err := volume.Info{Kind: volume.Folder}, error(nil)
	if !r.remote() || r.pattern == "" && !strings.HasSuffix(r.typed, "/") {
		info, err = r.stat(ctx, r.base)
	}
	if err != nil || info.Kind != volume.Folder {
		s.followAbove(r)
	}
	matches := 1
	switch {
	case err == nil && info.Kind != volume.Folder && r.pattern == "":
		s.keep(r, info)
	case err == nil || r.remote() && errors.Is(err, fs.ErrNotExist):
		matches, err = s.inFolder(ctx, r, r.base)
	}
	missing := errors.Is(err, fs.ErrNotExist)
	if err == nil || missing && r.remote() {
		s.mu.Lock()
		s.listed = append(s.listed, r)
		s.mu.Unlock()
	}
	if err == nil && matches == 0 && r.pattern != "" {
		missing, err = true, errors.New("no file matches")
	}
	if missing && s.Watch {
		s.warn("waiting for an input that does not exist yet", r.typed)
		return nil
	}
	if missing && r.remote() && r.pattern == "" {
		return fmt.Errorf("%w; for the keys that start so, write '%s*'", err, strings.TrimSuffix(r.typed, "/"))
	}
	if failure := (*fs.PathError)(nil); errors.As(err, &failure) && !r.remote() {
		return failure.Err
	}
	return err
}

// followAbove asks for hints from the nearest folder above a root.
func (s *search) followAbove(r *root) {
	folder, _ := split(r.base)
	for folder != "" && errors.Is(s.follow(r, folder), fs.ErrNotExist) {
		folder, _ = split(folder)
	}
}

// inFolder lists a folder of a root, and counts its input files.
func (s *search) inFolder(ctx context.Context, r *root, folder string) (matches int, err error) {
	rules := filter{Input: &s.Input, root: r}
	var table error
	refuseTable := func(folder string) {
		for _, log := range []string{"/_delta_log/", "/_spark_metadata/"} {
			if at := strings.Index(folder[len(r.base):]+"/", log); at >= 0 && rules.enters(folder[:len(r.base)+at]) {
				table = errTable
			}
		}
	}
	listing := volume.Listing{Folder: folder, Enter: func(folder string) bool {
		if !rules.enters(folder) {
			refuseTable(folder)
			return false
		}
		_ = s.follow(r, folder)
		return true
	}}
	if folder == r.base && r.pattern != "" {
		listing.Prefix = r.pattern[:max(0, strings.IndexAny(r.pattern, globMarks+`\`))]
	}
	_ = s.follow(r, folder)
	var pause time.Duration
	err = r.list(ctx, listing, func(info volume.Info) error {
		pause += r.pausePerFile()
		parent, name := split(info.Path)
		switch {
		case name == parts.Success || s.ReadyMarker != "" && strings.HasSuffix(name, s.ReadyMarker):
			s.noteMarker(info)
		case info.Kind != volume.File:
		case rules.admits(info.Path):
			matches++
			s.keep(r, info)
		case len(parent) > len(r.base) && !rules.enters(parent):
			refuseTable(parent)
		}
		return table
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pause += pause; table != nil {
		s.files = slices.DeleteFunc(s.files, func(f file) bool { return f.root == r })
		return 0, table
	}
	return matches, err
}

// at looks at some paths. A folder among them is listed.
func (s *search) at(ctx context.Context, paths []string) error {
	var group errgroup.Group
	group.SetLimit(searchesAtOnce)
	var failure error
	for _, path := range paths {
		for _, r := range s.roots {
			if _, ok := below(r.base, path); !ok && path != r.base {
				continue
			}
			if r.remote() {
				group.Go(func() error { return flow.Guard(func() error { return s.atPath(ctx, r, path) }) })
			} else {
				failure = cmp.Or(failure, s.atPath(ctx, r, path))
			}
		}
	}
	return cmp.Or(group.Wait(), s.finish(ctx), failure)
}

func (s *search) atPath(ctx context.Context, r *root, path string) error {
	rules := filter{Input: &s.Input, root: r}
	folder, name := split(path)
	if name == parts.Success && s.ReadySuccess && rules.enters(folder) {
		_, err := s.inFolder(ctx, r, folder)
		return err
	}
	if s.ReadyMarker != "" {
		path = strings.TrimSuffix(path, s.ReadyMarker)
	}
	admitted := path == r.base && r.pattern == "" || rules.admits(path)
	if !admitted && (r.remote() || !rules.enters(path)) {
		return nil
	}
	switch info, err := s.examine(ctx, r, path); {
	case errors.Is(err, fs.ErrNotExist):
		s.mu.Lock()
		defer s.mu.Unlock()
		s.absent = append(s.absent, path)
	case err != nil:
		return err
	case info.Kind == volume.Folder && rules.enters(path):
		if _, err = s.inFolder(ctx, r, path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	case info.Kind == volume.File && admitted:
		s.keep(r, info)
	}
	return nil
}

func (s *search) keep(r *root, info volume.Info) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if info.Path != r.base && inDelivery(info.Path) {
		s.skipped++
		return
	}
	outside := info.Modified.Before(s.Since) && !s.Since.IsZero() || !info.Modified.Before(s.Until) && !s.Until.IsZero()
	if s.wanted(info) && (!outside || info.Kind == volume.Stream || info.Err != nil) {
		if len(s.files) == cap(s.files) {
			s.files = slices.Grow(s.files, len(s.files)) // append alone would copy a long list five times over
		}
		s.files = append(s.files, file{Info: info, root: r})
	}
}

// finish puts the files in order, each once.
func (s *search) finish(ctx context.Context) error {
	s.files = s.inOrder(s.files)
	s.dropAliases(ctx)
	return s.applyMarkers(ctx)
}
