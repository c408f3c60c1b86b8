package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"
)

// OS is the real file system.
type OS struct{}

var _ FS = OS{}

// Create implements FS.
func (OS) Create(name string, perm fs.FileMode) (File, error) {
	return open(name, os.O_CREATE|os.O_EXCL, perm)
}

// Append implements FS.
func (OS) Append(name string) (File, error) { return open(name, os.O_APPEND, 0) }

// Mkdir implements FS.
func (OS) Mkdir(name string, perm fs.FileMode) error { return Advise(os.Mkdir(name, perm)) }

// Rename implements FS. Where the system cannot refuse an existing target by itself,
// it looks first, which leaves a short race.
func (OS) Rename(from, to string) error {
	if err := renameNew(from, to); !errors.Is(err, errors.ErrUnsupported) {
		return Advise(err)
	}
	if _, err := os.Lstat(from); err != nil {
		return err
	}
	if _, err := os.Lstat(to); err == nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: fs.ErrExist}
	}
	return Advise(os.Rename(from, to))
}

// Replace implements FS.
func (OS) Replace(from, to string) error {
	if info, err := os.Lstat(from); err == nil && info.IsDir() {
		return Advise(exchange(from, to))
	}
	return Advise(os.Rename(from, to))
}

// Remove implements FS.
func (OS) Remove(name string) error { return os.Remove(name) }

// RemoveAll implements FS.
func (OS) RemoveAll(name string) error { return os.RemoveAll(name) }

// SyncDir implements FS.
func (OS) SyncDir(name string) error { return Advise(syncDir(name)) }

// Advise adds advice to the errors that a user can put right.
func Advise(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w: free some space, then run again", err)
	case errors.Is(err, syscall.EROFS), errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: make it writable, or name another place", err)
	}
	return err
}

type osFile struct {
	file *os.File
	busy sync.Mutex // held during a sync
	// failed is kept because the system reports a failed sync only once.
	failed error
}

func open(name string, flag int, perm fs.FileMode) (File, error) {
	file, err := os.OpenFile(name, os.O_WRONLY|flag, perm)
	if err != nil {
		return nil, Advise(err)
	}
	return &osFile{file: file}, nil
}

func (f *osFile) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	return n, Advise(err)
}

// StartSync runs a full sync in the background, unless one is running. Only starting
// the writeback would leave the device's own cache to the last Sync, and on a virtual
// disk that is most of the wait.
func (f *osFile) StartSync() {
	if f.busy.TryLock() {
		go func() {
			defer f.busy.Unlock()
			f.failed = cmp.Or(f.failed, f.file.Sync())
		}()
	}
}

func (f *osFile) Sync() error {
	f.busy.Lock()
	defer f.busy.Unlock()
	f.failed = cmp.Or(f.failed, f.file.Sync())
	return Advise(f.failed)
}

func (f *osFile) Close() error {
	f.busy.Lock()
	defer f.busy.Unlock()
	return Advise(cmp.Or(f.failed, f.file.Close()))
}
