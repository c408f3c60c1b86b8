package volume

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/fsnotify/fsnotify"
)

const (
	namesAtOnce   = 4096 // read from a folder
	statsPerShare = 256  // worth a goroutine
)

// Local is the local file system. The zero value is ready to use.
type Local struct {
	mu      sync.Mutex
	watcher *fsnotify.Watcher
	closed  bool
}

// Resolve takes every path that has no scheme, or the scheme file.
func (*Local) Resolve(path string) (string, bool) {
	path = strings.TrimPrefix(path, "file://")
	if scheme, _, found := strings.Cut(path, "://"); found && !strings.ContainsAny(scheme, "/,") {
		return "", false
	}
	absolute, err := filepath.Abs(path)
	return filepath.ToSlash(absolute), err == nil
}

// Traits implements Volume.
func (*Local) Traits() Traits { return Traits{Poll: time.Second} }

// Stat follows symbolic links.
func (*Local) Stat(_ context.Context, path string) (Info, error) { return stat(path) }

// Open implements Volume. The file may have grown since info was taken.
func (*Local) Open(_ context.Context, info Info) (Content, error) {
	file, now, err := open(info.Path)
	if err != nil {
		return nil, err
	}
	if now.ID != info.ID || now.Size < info.Size {
		return nil, errors.Join(ErrChanged, file.Close())
	}
	return file, nil
}

// Idle implements Living.
func (l *Local) Idle(info Info) bool { return l.ReadIdle(info, nil) }

// ReadIdle implements Living.
func (*Local) ReadIdle(info Info, data []byte) bool {
	file, now, err := open(info.Path)
	if err != nil {
		return false
	}
	defer file.Close()
	n, _ := file.ReadAt(data, 0)
	return n == len(data) && now.Changed == info.Changed && sameContent(now, info) && !hasWriter(file)
}

func sameContent(a, b Info) bool {
	return a.ID == b.ID && a.Size == b.Size && a.Modified.Equal(b.Modified)
}

// identify mixes in the time of birth, because inode numbers are reused at once.
func identify(inode uint64, born int64) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], inode)
	binary.LittleEndian.PutUint64(both[8:], uint64(born))
	return xxhash.Sum64(both[:])
}

// List follows symbolic links, except those that lead back to a folder on the way.
func (*Local) List(ctx context.Context, listing Listing, visit func(Info) error) error {
	root, err := stat(listing.Folder)
	if err != nil {
		return err
	}
	root.Linked = false
	return walker{listing, visit}.walk(ctx, []Info{root})
}

type walker struct {
	Listing
	visit func(Info) error
}

// walk lists the last of a chain of folders.
func (w walker) walk(ctx context.Context, chain []Info) error {
	folder := chain[len(chain)-1]
	below, err := w.read(ctx, folder, len(chain) == 1)
	if _, failed := errors.AsType[*fs.PathError](err); failed && len(chain) > 1 {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return w.visit(Info{Path: folder.Path, Err: err})
	}
	if err != nil {
		return err
	}
	for _, next := range below {
		loops := slices.ContainsFunc(chain, func(up Info) bool { return up.ID != 0 && up.ID == next.ID && up.Device == next.Device })
		if loops || w.Enter != nil && !w.Enter(next.Path) {
			continue
		}
		if err := w.walk(ctx, append(chain, next)); err != nil {
			return err
		}
	}
	return nil
}

// read visits a folder's files and returns its folders.
func (w walker) read(ctx context.Context, folder Info, top bool) (below []Info, err error) {
	dir, err := os.Open(folder.Path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	prefix := strings.TrimSuffix(folder.Path, "/") + "/"
	first, _, _ := strings.Cut(w.Prefix, "/")
	var infos []Info
	for ctx.Err() == nil {
		names, err := dir.Readdirnames(namesAtOnce)
		if errors.Is(err, io.EOF) {
			return below, nil
		}
		if err != nil {
			return nil, err
		}
		infos = slices.Grow(infos[:0], len(names))
		for _, name := range names {
			if strings.HasPrefix(name, asidePrefix) {
				_ = putBack(prefix + name) // tried again by the next listing
			} else if !top || strings.HasPrefix(name, first) || name[0] == '_' {
				infos = append(infos, Info{Path: prefix + name})
			}
		}
		statAll(dir, len(prefix), infos)
		for _, info := range infos {
			info.Linked = info.Linked || folder.Linked
			if info.Kind == Folder {
				below = append(below, info)
			} else if !errors.Is(info.Err, fs.ErrNotExist) {
				if err := w.visit(info); err != nil {
					return nil, err
				}
			}
		}
	}
	return nil, ctx.Err()
}

// statAll describes files of an open folder, whose names start at nameAt in their paths.
func statAll(dir *os.File, nameAt int, infos []Info) {
	if len(infos) == 0 {
		return
	}
	var all sync.WaitGroup
	for share := range slices.Chunk(infos, max(statsPerShare, len(infos)/runtime.GOMAXPROCS(0)+1)) {
		all.Go(func() {
			for i, named := range share {
				info, err := statIn(dir, named.Path[nameAt:], named.Path)
				info.Path, info.Err = named.Path, err
				share[i] = info
			}
		})
	}
	all.Wait()
}
