package localfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/streamer/streamer/connectors/filestore"
)

// A descriptor is an open file, without the system calls that an os.File adds.
type descriptor int

func open(path string) (descriptor, filestore.Info, error) {
	// O_NONBLOCK is for a FIFO that has taken the file's place.
	fd, err := uninterrupted(func() (int, error) { return unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0) })
	// EAGAIN means that a file server holds a lease, and is giving it up.
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		err = fmt.Errorf("%w: %w", filestore.ErrUnavailable, err)
	}
	if err != nil {
		return 0, filestore.Info{}, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	info, err := statx(fd, "", path, unix.AT_EMPTY_PATH)
	if err != nil {
		return 0, filestore.Info{}, errors.Join(err, unix.Close(fd))
	}
	return descriptor(fd), info, nil
}

func (d descriptor) ReadAt(data []byte, offset int64) (done int, err error) {
	for done < len(data) {
		n, err := uninterrupted(func() (int, error) { return unix.Pread(int(d), data[done:], offset+int64(done)) })
		if err != nil {
			return done, os.NewSyscallError("read", err)
		}
		if n == 0 {
			return done, io.EOF
		}
		done += n
	}
	return done, nil
}

func (d descriptor) Close() error { return unix.Close(int(d)) }

func stat(path string) (filestore.Info, error) { return statAt(unix.AT_FDCWD, path, path) }

// statIn is stat for a file in an open folder, which saves walking its path.
func statIn(dir *os.File, path string) (filestore.Info, error) {
	_, name := filestore.Split(path)
	return statAt(int(dir.Fd()), name, path)
}

func statAt(dir int, name, path string) (filestore.Info, error) {
	info, err := statx(dir, name, path, unix.AT_SYMLINK_NOFOLLOW)
	if info.Linked {
		info, err = statx(dir, name, path, 0)
		info.Linked, info.Target = true, linkTarget(path)
	}
	return info, err
}

func statx(fd int, name, path string, flags int) (filestore.Info, error) {
	var x unix.Statx_t
	_, err := uninterrupted(func() (int, error) {
		return 0, unix.Statx(fd, name, flags, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &x)
	})
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) {
		err = unix.ENOENT
	}
	if err != nil {
		return filestore.Info{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	at := func(t unix.StatxTimestamp) time.Time { return time.Unix(t.Sec, int64(t.Nsec)) }
	info := filestore.Info{
		Path: path, Size: int64(x.Size), Modified: at(x.Mtime), Changed: at(x.Ctime).UnixNano(),
		ID: identify(x.Ino, at(x.Btime).UnixNano()), Device: x.Dev_major<<20 | x.Dev_minor,
		Unique: x.Mask&unix.STATX_BTIME != 0,
	}
	if info.Unique {
		info.Born = at(x.Btime).UnixNano()
	}
	switch x.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		info.Kind = filestore.Folder
	case unix.S_IFLNK:
		info.Linked = true
	default:
		info.Kind = filestore.Stream
	}
	return info, nil
}

func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
