package filestore

import (
	"context"
	"encoding/binary"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/fsnotify/fsnotify"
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
