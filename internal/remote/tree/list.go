package tree

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/streamer/streamer/connectors/filestore"
)

// parallelFolders is how many folders a listing reads at once.
const parallelFolders = 16

// A folder is one that a listing has come to.
type folder struct {
	path    string
	linked  bool // it is a link, or lies below one
	entries []filestore.Info
	err     error
}

// List implements filestore.Store. A file that is reached through a link has as Target
// its path without links, if that lies below the listed folder too.
func (s *Store) List(ctx context.Context, options filestore.ListOptions, visit func(filestore.Info) error) error {
	w := walk{store: s, ctx: ctx, options: options, visit: visit, queue: []folder{{path: options.Folder}}, realPaths: map[string]string{}}
	for len(w.queue) > 0 {
		batch := slices.Clone(w.queue[:min(len(w.queue), parallelFolders)])
		w.queue = w.queue[len(batch):]
		var readers sync.WaitGroup
		for i := range batch {
			readers.Go(func() { batch[i].entries, batch[i].err = s.readDir(ctx, batch[i].path) })
		}
		readers.Wait()
		for _, f := range batch {
			if err := w.visitFolder(f); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) readDir(ctx context.Context, path string) (entries []filestore.Info, err error) {
	err = s.do(ctx, path, func(conn Conn, name string) (err error) {
		entries, err = conn.ReadDir(name)
		return err
	})
	return entries, err
}

// A walk is a listing that is under way.
type walk struct {
	store   *Store
	ctx     context.Context
	options filestore.ListOptions
	visit   func(filestore.Info) error
	queue   []folder
	// realPaths has the folders and links that have been resolved.
	realPaths map[string]string
}

func (w *walk) visitFolder(f folder) error {
	switch below := f.path != w.options.Folder; {
	case below && errors.Is(f.err, fs.ErrNotExist):
		return nil
	case below && errors.Is(f.err, fs.ErrPermission):
		return w.visit(filestore.Info{Path: f.path, Err: f.err})
	case f.err != nil:
		return f.err
	}
	for _, entry := range f.entries {
		entry.Path = filestore.Join(f.path, entry.Path)
		entry.Linked = entry.Linked || f.linked
		if !w.wants(entry) {
			continue
		}
		if err := w.visitEntry(entry); err != nil && !errors.Is(err, errSkipped) {
			return err
		}
	}
	return nil
}

func (w *walk) wants(entry filestore.Info) bool {
	name, _ := filestore.Below(w.options.Folder, entry.Path)
	if entry.Kind != filestore.Folder {
		return strings.HasPrefix(name, w.options.Prefix)
	}
	onTheWay := strings.HasPrefix(name, w.options.Prefix) || strings.HasPrefix(w.options.Prefix, name+"/")
	return onTheWay && (w.options.Enter == nil || w.options.Enter(entry.Path))
}

func (w *walk) visitEntry(entry filestore.Info) (err error) {
	if entry.Linked {
		entry.Target, err = w.followLink(entry.Path)
		if err != nil {
			return err
		}
	}
	if entry.Kind == filestore.Folder {
		w.queue = append(w.queue, folder{path: entry.Path, linked: entry.Linked})
		return nil
	}
	return w.visit(entry)
}

// errSkipped is for a link that has gone, or that leads to a folder on the way to itself.
var errSkipped = errors.New("the link is skipped")

// followLink returns the path below the listed folder that another one leads to, or "" if it leads elsewhere.
func (w *walk) followLink(path string) (string, error) {
	target, err := w.realPath(path)
	above := ""
	for err == nil && path != w.options.Folder {
		path, _ = filestore.Split(path)
		above, err = w.realPath(path)
		if _, loops := filestore.Below(target, above); loops || above == target {
			return "", errSkipped
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", errSkipped
	}
	if name, inside := filestore.Below(above, target); inside && err == nil {
		return filestore.Join(w.options.Folder, name), nil
	}
	return "", err
}

func (w *walk) realPath(path string) (resolved string, err error) {
	if resolved, known := w.realPaths[path]; known {
		return resolved, nil
	}
	err = w.store.do(w.ctx, path, func(conn Conn, name string) (err error) {
		resolved, err = conn.RealPath(name)
		return err
	})
	if err == nil {
		w.realPaths[path] = resolved
	}
	return resolved, err
}
