// Package localdir is the local file system as a store that can be written. It makes
// every change through a disk.FS, so that a test can cut the power at any step.
package localdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/localfs"
)

// lockName is the file by which LockFolder locks its folder.
const lockName = "lock"

// New returns the local file system, changed through fsys.
func New(fsys disk.FS) filestore.WritableStore { return store{new(localfs.FS), writer{fsys}} }

type store struct {
	filestore.Store
	writer writer
}

func (s store) WriteTraits() filestore.WriteTraits {
	return filestore.WriteTraits{FileSystem: s.writer, Disk: s.writer}
}

// A writer implements filestore.FileSystem and filestore.Disk.
type writer struct{ fsys disk.FS }

func (writer) ReadDir(_ context.Context, folder string) ([]fs.DirEntry, error) {
	return os.ReadDir(folder)
}

func (w writer) Mkdir(_ context.Context, folder string) error { return w.fsys.Mkdir(folder, 0o777) }

func (w writer) MkdirAll(_ context.Context, folder string) error {
	return disk.MkdirAll(w.fsys, folder, 0o777)
}

func (w writer) Create(_ context.Context, path string) (io.WriteCloser, error) {
	file, err := w.CreateFile(path)
	if err != nil {
		return nil, err
	}
	return &syncedFile{file: file}, nil
}

// A syncedFile syncs its content, if it has any, when it is closed.
type syncedFile struct {
	file    disk.File
	written bool
}

func (f *syncedFile) Write(p []byte) (int, error) {
	f.written = true
	return f.file.Write(p)
}

func (f *syncedFile) Close() error {
	if f.written {
		return disk.Finish(f.file)
	}
	return f.file.Close()
}

func (w writer) Rename(_ context.Context, from, to string) error   { return w.fsys.Rename(from, to) }
func (w writer) Delete(_ context.Context, path string) error       { return w.fsys.Remove(path) }
func (w writer) DeleteAll(_ context.Context, path string) error    { return w.fsys.RemoveAll(path) }
func (w writer) SyncFolder(_ context.Context, folder string) error { return w.fsys.SyncDir(folder) }

func (w writer) CreateFile(path string) (filestore.GrowingFile, error) {
	return w.fsys.Create(path, 0o666)
}

func (w writer) AppendFile(path string) (filestore.GrowingFile, error) { return w.fsys.Append(path) }
func (writer) OpenFile(path string) (io.ReadCloser, error)             { return os.Open(path) }
func (w writer) Replace(from, to string) error                         { return w.fsys.Replace(from, to) }

func (w writer) RealPath(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	parent := filepath.ToSlash(filepath.Dir(path))
	if !errors.Is(err, fs.ErrNotExist) || parent == path {
		return filepath.ToSlash(resolved), err
	}
	if target, err := os.Readlink(path); err == nil {
		return "", fmt.Errorf("%s is a link to %s, which is missing: create that, or name it as the output", path, target)
	}
	parent, err = w.RealPath(parent)
	return filestore.Join(parent, filepath.Base(path)), err
}

func (w writer) CheckWritable(folder string) error {
	folder = filepath.Clean(folder)
	switch info, err := os.Stat(folder); {
	case errors.Is(err, fs.ErrNotExist) && filepath.Dir(folder) != folder:
		return w.CheckWritable(filepath.Dir(folder))
	case err != nil:
		return disk.Advise(err)
	case !info.IsDir():
		return fmt.Errorf("%s is not a directory: name another output", folder)
	}
	return disk.Writable(folder)
}

func (writer) Pinned(path string) bool {
	info, _ := os.Stat(path)
	current, _ := os.Stat(".")
	return disk.IsMount(path) || os.SameFile(info, current)
}

func (w writer) LockFolder(folder string) (unlock func(), err error) {
	if err := disk.Ignore(w.fsys.Mkdir(folder, 0o700), fs.ErrExist); err != nil {
		return nil, err
	}
	// A symbolic link there could lead the caller to clear some other folder.
	if info, err := os.Lstat(folder); err != nil || !info.IsDir() {
		return nil, cmp.Or(err, fmt.Errorf("%s is in the way: remove it", folder))
	}
	unlock, err = disk.Lock(filepath.Join(folder, lockName))
	if errors.Is(err, disk.ErrLocked) {
		return nil, filestore.ErrLocked
	}
	return unlock, err
}

func (writer) CopyMode(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	return os.Chmod(to, info.Mode())
}
