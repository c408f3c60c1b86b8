package localfs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/streamer/streamer/connectors/filestore"
)

const (
	namesAtOnce    = 4096 // names read from a folder in one call
	statsPerWorker = 256  // the fewest files that get a goroutine of their own
)

// List follows symbolic links, except those that lead back to a folder on the way.
func (*FS) List(ctx context.Context, listing filestore.ListOptions, visit func(filestore.Info) error) error {
	root, err := stat(listing.Folder)
	if err != nil {
		return err
	}
	root.Linked = false
	return walker{listing, visit}.walk(ctx, []filestore.Info{root})
}

type walker struct {
	filestore.ListOptions
	visit func(filestore.Info) error
}

// walk lists the last of a chain of folders.
func (w walker) walk(ctx context.Context, chain []filestore.Info) error {
	folder := chain[len(chain)-1]
	below, err := w.read(ctx, folder, len(chain) == 1)
	if _, failed := errors.AsType[*fs.PathError](err); failed && len(chain) > 1 {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return w.visit(filestore.Info{Path: folder.Path, Err: err})
	}
	if err != nil {
		return err
	}
	// Enter sees all folders before any is listed, since one of them may rule out the others.
	below = slices.DeleteFunc(below, func(next filestore.Info) bool {
		loops := slices.ContainsFunc(chain, func(up filestore.Info) bool { return up.ID != 0 && up.ID == next.ID && up.Device == next.Device })
		return loops || w.Enter != nil && !w.Enter(next.Path)
	})
	for _, next := range below {
		if err := w.walk(ctx, append(chain, next)); err != nil {
			return err
		}
	}
	return nil
}

// read visits a folder's files and returns its folders. Each batch of names is examined
// while the previous one is visited and the next one is read.
func (w walker) read(ctx context.Context, folder filestore.Info, top bool) (below []filestore.Info, err error) {
	dir, err := os.Open(folder.Path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	var examining sync.WaitGroup
	defer examining.Wait()
	var ready, begun []filestore.Info
	for more := true; more || len(begun) > 0; {
		names, err := dir.Readdirnames(namesAtOnce)
		more = err == nil
		if !more && !errors.Is(err, io.EOF) {
			return nil, err
		}
		next := w.appendWanted(ready[:0], folder.Path, names, top)
		examining.Wait()
		ready, begun = begun, next
		examine(&examining, dir, begun)
		for _, info := range ready {
			info.Linked = info.Linked || folder.Linked
			if info.Kind == filestore.Folder {
				below = append(below, info)
			} else if !errors.Is(info.Err, fs.ErrNotExist) {
				if err := w.visit(info); err != nil {
					return nil, err
				}
			}
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return below, nil
}

func (w walker) appendWanted(infos []filestore.Info, folder string, names []string, top bool) []filestore.Info {
	first, _, _ := strings.Cut(w.Prefix, "/")
	infos = slices.Grow(infos, len(names))
	for _, name := range names {
		if original, aside := strings.CutPrefix(name, asidePrefix); aside {
			if _, busy := setAside.Load(filestore.Join(folder, name)); !busy {
				_ = putBack(filestore.Join(folder, name), filestore.Join(folder, original)) // tried again by the next listing
			}
		} else if !top || strings.HasPrefix(name, first) || name[0] == '_' {
			infos = append(infos, filestore.Info{Path: filestore.Join(folder, name)})
		}
	}
	return infos
}

// examine starts to describe some files of an open folder.
func examine(group *sync.WaitGroup, dir *os.File, infos []filestore.Info) {
	for chunk := range slices.Chunk(infos, max(statsPerWorker, len(infos)/runtime.GOMAXPROCS(0)+1)) {
		group.Go(func() {
			for i, named := range chunk {
				info, err := statIn(dir, named.Path)
				info.Path, info.Err = named.Path, err
				chunk[i] = info
			}
		})
	}
}
