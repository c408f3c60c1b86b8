// Package localfs is the local file system as a store of files to read. It also
// observes who writes them: through leases and, on Linux, inotify.
package localfs

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/streamer/streamer/connectors/filestore"
)

// FS implements filestore.Store. The zero value is ready to use.
type FS struct {
	// NoEvents turns change events and leases off, which is how a network file system behaves.
	NoEvents bool
	// CountOpens has events report opens too, for Activity.InUse. That adds two events
	// for each file that is read.
	CountOpens bool

	events events
}

// Resolve takes every path that has no scheme, or the scheme file.
func (*FS) Resolve(path string) (string, bool) {
	path = strings.TrimPrefix(path, "file://")
	if scheme, _, found := strings.Cut(path, "://"); found && !strings.ContainsAny(scheme, "/,") {
		return "", false
	}
	absolute, err := filepath.Abs(path)
	return filepath.ToSlash(absolute), err == nil
}

// Traits implements filestore.Store.
func (l *FS) Traits() filestore.Traits {
	traits := filestore.Traits{Poll: time.Second, Mutable: l}
	if !l.NoEvents {
		traits.Notifier = l
	}
	return traits
}

// Stat follows symbolic links.
func (*FS) Stat(_ context.Context, path string) (filestore.Info, error) { return stat(path) }

// Open implements filestore.Store. The file may have grown since info was taken.
func (l *FS) Open(_ context.Context, info filestore.Info) (filestore.Content, error) {
	opened, now, err := open(contentPath(info))
	if err != nil {
		return nil, err
	}
	file := l.counted(opened)
	if now.ID != info.ID || now.Size < info.Size {
		return nil, errors.Join(filestore.ErrChanged, file.Close())
	}
	return file, nil
}

// counted keeps the count of a file's users right. The system merges an event with an
// equal one just before it, so each of our own opens and closes is taken from the queue at once.
func (l *FS) counted(file filestore.Content) filestore.Content {
	if !l.CountOpens {
		return file
	}
	l.events.takeAfter(func() {})
	return countedFile{file, &l.events}
}

type countedFile struct {
	filestore.Content
	events *events
}

func (f countedFile) Close() (err error) {
	f.events.takeAfter(func() { err = f.Content.Close() })
	return err
}

func contentPath(info filestore.Info) string { return cmp.Or(info.Target, info.Path) }

// linkTarget returns where a link leads, or "" if that cannot be told.
func linkTarget(link string) string {
	target, _ := filepath.EvalSymlinks(link)
	return filepath.ToSlash(target)
}

// sameContent ignores the time of the last change, which a rename moves too.
func sameContent(a, b filestore.Info) bool {
	return a.ID == b.ID && a.Size == b.Size && a.Modified.Equal(b.Modified)
}

// identify mixes in the time of birth, because inode numbers are reused at once.
func identify(inode uint64, born int64) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], inode)
	binary.LittleEndian.PutUint64(both[8:], uint64(born))
	return xxhash.Sum64(both[:])
}
