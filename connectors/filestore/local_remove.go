package filestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/streamer/streamer/internal/base/disk"
)

// asidePrefix starts the name of a file that is about to be removed. One that a
// crash left is put back by the next listing.
const asidePrefix = ".streamer-leaving."

var system disk.OS

// setAside has the paths of the removals under way, which listings must leave alone.
var setAside sync.Map

// Remove implements Volume.
func (l *Local) Remove(_ context.Context, info Info) error { return l.removeBy(info, os.Remove) }

// Move implements Volume.
func (l *Local) Move(_ context.Context, info Info, to string) error {
	if _, err := os.Lstat(to); err == nil {
		return fs.ErrExist
	}
	if err := os.MkdirAll(path.Dir(to), 0o777); err != nil {
		return err
	}
	return l.removeBy(info, func(aside string) error {
		err := system.Rename(aside, to)
		if !errors.Is(err, syscall.EXDEV) {
			return err
		}
		if err := copyNew(aside, to); err != nil {
			return err
		}
		return os.Remove(aside)
	})
}

// Sync implements Living.
func (*Local) Sync(folder string) error { return system.SyncDir(folder + "/") }

// removeBy renames a file before it checks it for the last time, so that no writer
// can open it between the check and the removal.
func (l *Local) removeBy(info Info, remove func(aside string) error) error {
	if !l.Idle(info) {
		return ErrChanged
	}
	folder, name := path.Split(info.Path)
	aside := folder + asidePrefix + name
	setAside.Store(aside, nil)
	defer setAside.Delete(aside)
	if err := system.Rename(info.Path, aside); err != nil {
		return err
	}
	err := ErrChanged
	if now, _ := stat(aside); sameContent(now, info) && l.Idle(now) {
		err = remove(aside)
	}
	if err != nil {
		return errors.Join(err, putBack(aside))
	}
	return nil
}

func putBack(aside string) error {
	folder, name := path.Split(aside)
	original := folder + strings.TrimPrefix(name, asidePrefix)
	err := system.Rename(aside, original)
	if errors.Is(err, fs.ErrExist) {
		return system.Rename(aside, Alternative(original))
	}
	return err
}

// Alternative returns a path for a file whose own is taken. It keeps the extensions.
func Alternative(taken string) string {
	folder, name := path.Split(taken)
	stem, _, _ := strings.Cut(name, ".")
	return fmt.Sprintf("%s%s~%d%s", folder, stem, time.Now().UnixNano(), name[len(stem):])
}

// copyNew makes a durable copy that appears at once.
func copyNew(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	draft, err := os.CreateTemp(path.Dir(to), ".streamer-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = io.Copy(draft, source)
	if err := errors.Join(err, draft.Chmod(info.Mode()), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := system.Rename(draft.Name(), to); err != nil {
		return err
	}
	return system.SyncDir(path.Dir(to))
}
