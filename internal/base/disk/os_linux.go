package disk

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func renameNew(from, to string) error { return rename(from, to, unix.RENAME_NOREPLACE) }
func exchange(from, to string) error  { return rename(from, to, unix.RENAME_EXCHANGE) }

func rename(from, to string, flag uint) error {
	switch err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, flag); {
	case err == nil:
		return nil
	case errors.Is(err, unix.EINVAL): // NFS and some FUSE mounts know no flags
		return errors.ErrUnsupported
	default:
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
}

// IsMount reports whether a path is known to be a mount point, which no rename can replace.
func IsMount(name string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, name, 0, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
