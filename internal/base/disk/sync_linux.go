package disk

import (
	"io/fs"
	"os"
	"syscall"
	_ "unsafe" // for linkname
)

// syncFile is File.Sync, except that its core goes on with other work at once.
// Untold, the runtime takes up to 20 ms to notice that a call blocks.
func syncFile(file *os.File) error {
	errno := syscall.EINTR
	if conn, err := file.SyscallConn(); err == nil {
		_ = conn.Control(func(descriptor uintptr) { errno = blockingFsync(descriptor) })
	}
	switch errno {
	case 0:
		return nil
	case syscall.EINTR: // or the file is closed
		return file.Sync()
	}
	return &fs.PathError{Op: "sync", Path: file.Name(), Err: errno}
}

//go:nosplit
//go:norace
func blockingFsync(descriptor uintptr) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall(syscall.SYS_FSYNC, descriptor, 0, 0)
	exitsyscall()
	return errno
}

// The runtime keeps these two for packages such as gVisor: see go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
