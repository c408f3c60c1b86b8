package localfs

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/streamer/streamer/connectors/filestore"
)

// askForLease learns whether a file has a writer, because the system refuses a read
// lease while it does. Only the file's owner and root get an answer. Closing the file
// ends the lease.
func askForLease(d descriptor, device uint32) filestore.Writer {
	if !isLocalDisk(d, device) {
		return filestore.WriterUnknown
	}
	switch _, err := unix.FcntlInt(uintptr(d), unix.F_SETLEASE, unix.F_RDLCK); {
	case err == nil:
		return filestore.WriterClosed
	case errors.Is(err, unix.EAGAIN):
		return filestore.WriterOpen
	}
	return filestore.WriterUnknown
}

// localDisks holds the answers of isLocalDisk, by device.
var localDisks sync.Map

// isLocalDisk reports whether every writer of a file goes through this kernel. A
// network or FUSE mount may grant a lease while another machine writes the file.
func isLocalDisk(d descriptor, device uint32) bool {
	if known, ok := localDisks.Load(device); ok {
		return known.(bool)
	}
	var system unix.Statfs_t
	if unix.Fstatfs(int(d), &system) != nil {
		return false
	}
	const zfsMagic, ntfs3Magic, jfsMagic, ubifsMagic = 0x2fc12fc1, 0x7366746e, 0x3153464a, 0x24051905
	local := false
	switch uint32(system.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.RAMFS_MAGIC,
		unix.OVERLAYFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, unix.MSDOS_SUPER_MAGIC,
		unix.EXFAT_SUPER_MAGIC, unix.SQUASHFS_MAGIC, unix.EROFS_SUPER_MAGIC_V1, zfsMagic, ntfs3Magic, jfsMagic, ubifsMagic:
		local = true
	}
	localDisks.Store(device, local)
	return local
}
