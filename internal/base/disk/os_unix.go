//go:build unix

package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	// Some network file systems cannot sync a directory, and have no need to.
	return cmp.Or(Ignore(Ignore(dir.Sync(), unix.EINVAL), errors.ErrUnsupported), dir.Close())
}

// Writable checks, without writing, that files can be made in a directory.
func Writable(dir string) error {
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return Advise(&fs.PathError{Op: "write in", Path: dir, Err: err})
	}
	return nil
}

// Lock holds a lock file until unlock, which removes it, or the end of the process.
func Lock(name string) (unlock func(), err error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, Advise(err)
	}
	// Any other failure means a file system without locks, which is still usable.
	taken := errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
	// The last holder may have removed the file since it was opened here.
	opened, _ := file.Stat()
	named, _ := os.Stat(name)
	if taken || !os.SameFile(opened, named) {
		_ = file.Close()
		return nil, ErrLocked
	}
	return func() {
		_ = os.Remove(name)
		_ = file.Close()
	}, nil
}
