package localfs

import (
	"io/fs"
	"syscall"

	"github.com/streamer/streamer/connectors/filestore"
)

// addIdentity leaves out the time of birth, which moves when a file is backdated.
// APFS does not reuse inode numbers.
func addIdentity(info *filestore.Info, found fs.FileInfo) {
	if system, ok := found.Sys().(*syscall.Stat_t); ok {
		info.ID, info.Device, info.Changed = identify(system.Ino, 0), uint32(system.Dev), system.Ctimespec.Nano()
		info.Unique = true
	}
}
