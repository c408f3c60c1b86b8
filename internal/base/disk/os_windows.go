package disk

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/windows"
)

// syncDir has nothing to call: Windows does not sync directories, and NTFS
// journals changes to names in order.
func syncDir(string) error { return nil }

// Writable checks, without writing, that files can be made in a directory.
// Windows tells only on trying.
func Writable(string) error { return nil }

// Lock holds a lock file until unlock, which removes it, or the end of the process.
func Lock(name string) (unlock func(), err error) {
	wide, err := windows.UTF16PtrFromString(name)
	if err != nil {
		return nil, err
	}
	const unshared = 0
	handle, err := windows.CreateFile(wide, windows.GENERIC_WRITE, unshared, nil, windows.OPEN_ALWAYS, windows.FILE_FLAG_DELETE_ON_CLOSE, 0)
	if errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		return nil, ErrLocked
	}
	if err != nil {
		return nil, Advise(&fs.PathError{Op: "lock", Path: name, Err: err})
	}
	return func() { _ = windows.CloseHandle(handle) }, nil
}
