// Package disk is the one way in which the commit path changes a file system,
// so that a test can cut the power at any step. Reading needs no such care and
// uses package os.
package disk

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"sync/atomic"
)

// ErrLocked reports that another process holds a Lock.
var ErrLocked = errors.New("locked by another process")

// An FS changes files. Content is durable once its File is synced, and a name
// once the directory that holds it is.
type FS interface {
	// Create makes a file that must not exist.
	Create(name string, perm fs.FileMode) (File, error)
	// Append opens a file that must exist.
	Append(name string) (File, error)
	Mkdir(name string, perm fs.FileMode) error
	// Rename fails with fs.ErrExist if to exists.
	Rename(from, to string) error
	// Replace puts from in the place of to in one step. A replaced directory ends
	// up at from; not every system can do that (errors.ErrUnsupported).
	Replace(from, to string) error
	// Remove removes a file or an empty directory.
	Remove(name string) error
	// RemoveAll removes a tree, if there is one.
	RemoveAll(name string) error
	SyncDir(name string) error
}

// A File is open for appending.
type File interface {
	io.WriteCloser
	// StartSync begins to write to the device, so that a later Sync is short.
	StartSync()
	// Sync must not be tried again after a failure, which may have dropped data.
	Sync() error
}

// syncStride is how many bytes are written between two starts of a background sync.
// Each takes a core from the workers until the runtime notices that it blocks.
const syncStride = 16 << 20

// A SyncingWriter has the device keep up with a growing file. So the last sync is short, and
// the syncs of other files do not queue behind it.
type SyncingWriter struct {
	File File
	// Size counts the bytes written.
	Size atomic.Int64
	// Lazy starts no sync. It is for a file that may never need to be durable.
	Lazy bool
}

func (w *SyncingWriter) Write(p []byte) (int, error) {
	n, err := w.File.Write(p)
	size := w.Size.Add(int64(n))
	if !w.Lazy && size/syncStride != (size-int64(n))/syncStride {
		w.File.StartSync()
	}
	return n, err
}

// Finish makes a file's content durable and closes it.
func Finish(file File) error { return cmp.Or(file.Sync(), file.Close()) }

// MkdirAll makes a directory and its missing parents, durably.
func MkdirAll(fsys FS, dir string, perm fs.FileMode) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if parent == dir {
		return nil
	}
	err := fsys.Mkdir(dir, perm)
	if errors.Is(err, fs.ErrNotExist) {
		if err := MkdirAll(fsys, parent, perm); err != nil {
			return err
		}
		err = fsys.Mkdir(dir, perm)
	}
	existed := errors.Is(err, fs.ErrExist)
	if err != nil && !existed {
		return err
	}
	// A directory that exists is synced too, since a process may have made it and been
	// killed before this step. One in an unreadable parent cannot be ours.
	if err := fsys.SyncDir(parent); !existed || !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// Ignore returns nil if err is the expected one, and else err.
func Ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
