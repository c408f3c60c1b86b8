package localfs

import (
	"cmp"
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

	"github.com/cespare/xxhash/v2"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
)

// asidePrefix starts the name of a file that is about to be removed. One that a
// crash left is put back by the next listing.
const asidePrefix = ".streamer-leaving."

var system disk.OS

// setAside has the paths of the removals under way, which listings must leave alone.
var setAside sync.Map

// Remove implements filestore.Store.
func (l *FS) Remove(_ context.Context, info filestore.Info) error {
	return l.removeBy(info, func(aside string) error {
		l.events.watchDeleted(aside, info.Path)
		return os.Remove(aside)
	})
}

// Move implements filestore.Store.
func (l *FS) Move(_ context.Context, info filestore.Info, to string) error {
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

// Rename implements filestore.Mutable.
func (*FS) Rename(info filestore.Info, to string) error {
	if now, err := stat(info.Path); err != nil || now.ID != info.ID {
		return cmp.Or(err, filestore.ErrChanged)
	}
	if err := os.MkdirAll(path.Dir(to), 0o777); err != nil {
		return err
	}
	err := system.Rename(info.Path, to)
	if errors.Is(err, syscall.EXDEV) {
		return errors.ErrUnsupported
	}
	return err
}

// Sync implements filestore.Mutable.
func (*FS) Sync(folder string) error { return system.SyncDir(folder + "/") }

// removeBy renames a file before it checks it for the last time, so that no writer
// can open it between the check and the removal.
func (l *FS) removeBy(info filestore.Info, remove func(aside string) error) error {
	if l.inUse(info) {
		return filestore.ErrChanged
	}
	folder, name := path.Split(info.Path)
	aside := folder + asidePrefix + ShortName(name)
	setAside.Store(aside, nil)
	defer setAside.Delete(aside)
	if err := system.Rename(info.Path, aside); err != nil {
		return err
	}
	err := filestore.ErrChanged
	if now, _ := stat(aside); sameContent(now, info) && !l.inUse(now) {
		err = remove(aside)
	}
	if err != nil {
		return errors.Join(err, putBack(aside, info.Path))
	}
	return nil
}

// inUse reports whether a file has changed, or is known to have a writer.
func (l *FS) inUse(info filestore.Info) bool {
	activity, err := l.Activity(info, nil)
	return err != nil || activity.Writer == filestore.WriterOpen
}

// ShortName returns a name that leaves room for a prefix within a file system's limit of 255
// bytes. The middle of a long one is replaced by a hash, so its extension stays.
func ShortName(name string) string {
	const most, kept = 200, 90
	if len(name) <= most {
		return name
	}
	return strings.ToValidUTF8(fmt.Sprintf("%s~%x~%s", name[:kept], xxhash.Sum64String(name), name[len(name)-kept:]), "")
}

func putBack(aside, original string) error {
	err := system.Rename(aside, original)
	if errors.Is(err, fs.ErrExist) {
		return system.Rename(aside, filestore.Alternative(original))
	}
	return err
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
	if err := errors.Join(err, draft.Chmod(info.Mode()), os.Chtimes(draft.Name(), time.Time{}, info.ModTime()), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := system.Rename(draft.Name(), to); err != nil {
		return err
	}
	return system.SyncDir(path.Dir(to))
}
