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

// A Listing is the result of one look at an input: at all of it, or at some paths.
type Listing struct {
	*Finder
	// Files are the wanted files, in path order.
	Files []File
	// Absent are the paths that were looked at and do not exist.
	Absent []string
	// Complete are the roots of which every file has been shown to wanted.
	Complete []*Root
	// Time is when the listing ended, and First says that it is a Watcher's first.
	Time  time.Time
	First bool

	// wanted is shown each input file, and says whether to keep it.
	wanted  func(filestore.Info) bool
	mu      sync.Mutex
	skipped int64
	// pause is how long to leave until the next complete listing, given this one's length.
	pause   time.Duration
	markers map[string]*marker
	// rotations has the files with rotations' names, by folder and original.
	rotations map[string]map[string][]string
	early     earlyState
}

// tableLogs are the folders that show the folder above them to be a table.
var tableLogs = []string{"_delta_log", "_spark_metadata"}

// List returns the wanted files in a scope. With an error it still returns what it found.
func (f *Finder) List(ctx context.Context, scope Scope, wanted func(filestore.Info) bool) (*Listing, error) {
	l := &Listing{Finder: f, wanted: wanted, markers: map[string]*marker{}, early: earlyState{folders: map[*Root]string{}}}
	var err error
	if scope.Complete {
		err = l.listRoots(ctx)
	} else {
		err = l.listPaths(ctx, scope.Paths)
	}
	l.Time = time.Now()
	return l, err
}

// listRoots finds what the other roots hold even if one fails.
func (l *Listing) listRoots(ctx context.Context) error {
	var group errgroup.Group
	group.SetLimit(ParallelCalls)
	failures := make([]error, len(l.Roots))
	for i, r := range l.Roots {
		group.Go(func() error {
			if err := flow.Guard(func() error { return l.listRoot(ctx, r) }); err != nil {
				l.NoteMissing(r, err)
				failures[i] = fmt.Errorf("input %s: %w", r.Typed, err)
			}
			return nil
		})
	}
	err := cmp.Or(group.Wait(), l.finish(ctx), cmp.Or(failures...))
	l.stats.Skipped.Store(l.skipped)
	return err
}

func (l *Listing) listRoot(ctx context.Context, r *Root) error {
	if r.Base == Stdin {
		l.keep(r, filestore.Info{Path: Stdin, Kind: filestore.Stream})
		return nil
	}
	info, err := filestore.Info{Kind: filestore.Folder}, error(nil)
	if !r.Remote() || r.pattern == "" && !strings.HasSuffix(r.Typed, "/") {
		info, err = r.Stat(ctx, r.Base)
	}
	if err != nil || info.Kind != filestore.Folder {
		l.followAbove(r)
	}
	matches := 1
	switch {
	case err == nil && info.Kind != filestore.Folder && r.pattern == "":
		l.keep(r, info)
	case err == nil || r.Remote() && errors.Is(err, fs.ErrNotExist):
		matches, err = l.listFolder(ctx, r, r.Base)
	}
	missing := errors.Is(err, fs.ErrNotExist)
	if err == nil || missing && r.Remote() {
		l.mu.Lock()
		l.Complete = append(l.Complete, r)
		l.mu.Unlock()
	}
	if (err == nil || missing) && r.Table == nil { // whoever loads a table notes its absence
		l.NoteMissing(r, err)
	}
	if err == nil && matches == 0 && r.pattern != "" {
		missing, err = true, errors.New("no file matches")
	}
	if missing && l.Watch {
		l.Warn("waiting for an input that does not exist yet", r.Typed)
		return nil
	}
	if missing && r.Mutable == nil && r.Remote() && r.pattern == "" {
		return fmt.Errorf("%w; for the keys that start so, write '%s*'", err, strings.TrimSuffix(r.Typed, "/"))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok && !r.Remote() {
		return failure.Err
	}
	return err
}

// followAbove asks for the change events of the nearest folder above a root.
func (l *Listing) followAbove(r *Root) {
	folder, _ := filestore.Split(r.Base)
	for folder != "" && errors.Is(l.follow(r, folder), fs.ErrNotExist) {
		folder, _ = filestore.Split(folder)
	}
}

// listFolder lists a folder of a root, and counts its input files.
func (l *Listing) listFolder(ctx context.Context, r *Root, folder string) (matches int, err error) {
	rules := filter{Rules: &l.Rules, root: r}
	var table error
	refuseTable := func(folder string) {
		for _, log := range tableLogs {
			if at := strings.Index(folder[len(r.Base):]+"/", "/"+log+"/"); at >= 0 && rules.enters(folder[:len(r.Base)+at]) {
				table = errTable
			}
		}
	}
	options := filestore.ListOptions{Folder: folder, Enter: func(folder string) bool {
		if !rules.enters(folder) {
			refuseTable(folder)
			return false
		}
		_ = l.follow(r, folder)
		return true
	}}
	if folder == r.Base && r.pattern != "" {
		options.Prefix = r.pattern[:max(0, strings.IndexAny(r.pattern, globMarks+`\`))]
	}
	_ = l.follow(r, folder)
	var pause time.Duration
	err = r.list(ctx, options, func(info filestore.Info) error {
		pause += r.pausePerFile()
		parent, name := filestore.Split(info.Path)
		switch {
		case name == filesink.Success || l.ReadyMarker != "" && strings.HasSuffix(name, l.ReadyMarker):
			l.noteMarker(info)
		case info.Kind != filestore.File:
		case r.Remote() && info.Target != "" && rules.admits(info.Target): // it is read under that name
		case rules.admits(info.Path), info.Err != nil && rules.enters(info.Path): // an unreadable folder may hold input
			matches++
			l.keep(r, info)
			if table == nil {
				l.handOverEarly(ctx, r, parent)
			}
		case len(parent) > len(r.Base) && !rules.enters(parent):
			refuseTable(parent)
		}
		return table
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pause += pause
	delete(l.early.folders, r)
	if table != nil {
		ofRoot := func(f File) bool { return f.Root == r }
		l.Files, l.early.heldBack = slices.DeleteFunc(l.Files, ofRoot), slices.DeleteFunc(l.early.heldBack, ofRoot)
		return 0, table
	}
	return matches, err
}

// listPaths looks at some paths. A folder among them is listed.
func (l *Listing) listPaths(ctx context.Context, paths []string) error {
	var group errgroup.Group
	group.SetLimit(ParallelCalls)
	var failure error
	for _, path := range paths {
		for _, r := range l.Roots {
			if _, ok := filestore.Below(r.Base, path); !ok && path != r.Base {
				continue
			}
			if r.Remote() {
				group.Go(func() error { return flow.Guard(func() error { return l.listPath(ctx, r, path) }) })
			} else {
				failure = cmp.Or(failure, l.listPath(ctx, r, path))
			}
		}
	}
	return cmp.Or(group.Wait(), l.finish(ctx), failure)
}

func (l *Listing) listPath(ctx context.Context, r *Root, path string) error {
	rules := filter{Rules: &l.Rules, root: r}
	folder, name := filestore.Split(path)
	if name == filesink.Success && l.ReadySuccess && rules.enters(folder) {
		_, err := l.listFolder(ctx, r, folder)
		return err
	}
	if l.ReadyMarker != "" {
		path = strings.TrimSuffix(path, l.ReadyMarker)
	}
	admitted := path == r.Base && r.pattern == "" || rules.admits(path)
	if !admitted && (r.Remote() || !rules.enters(path)) {
		return nil
	}
	switch info, err := l.examine(ctx, r, path); {
	case errors.Is(err, fs.ErrNotExist):
		l.mu.Lock()
		defer l.mu.Unlock()
		l.Absent = append(l.Absent, path)
	case err != nil:
		return err
	case info.Kind == filestore.Folder && rules.enters(path):
		if _, err = l.listFolder(ctx, r, path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	case info.Kind == filestore.File && admitted:
		l.keep(r, info)
	}
	return nil
}

// keep adds an input file to the listing, if it is wanted.
func (l *Listing) keep(r *Root, info filestore.Info) {
	l.followLink(r, info)
	l.mu.Lock()
	defer l.mu.Unlock()
	if info.Path != r.Base && isTemporary(info.Path) {
		l.skipped++
		return
	}
	outOfRange := info.Modified.Before(l.Since) && !l.Since.IsZero() || !info.Modified.Before(l.Until) && !l.Until.IsZero()
	if l.wanted(info) && (!outOfRange || info.Kind == filestore.Stream || info.Err != nil) {
		if len(l.Files) == cap(l.Files) {
			l.Files = slices.Grow(l.Files, len(l.Files)) // append alone would copy a long list five times over
		}
		l.Files = append(l.Files, File{Info: info, Root: r})
	}
}

// finish puts the files in order, each once.
func (l *Listing) finish(ctx context.Context) error {
	l.restoreHeldBack()
	l.Files = l.InOrder(l.Files)
	l.dropAliases(ctx)
	return l.applyMarkers(ctx)
}

// examine describes a path, without a request if it is known.
func (l *Listing) examine(ctx context.Context, r *Root, path string) (filestore.Info, error) {
	if info, ok := l.Known[path]; ok {
		return info, nil
	}
	return r.Stat(ctx, path)
}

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
