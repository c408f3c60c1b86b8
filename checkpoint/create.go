package checkpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/streamer/streamer/internal/base/disk"
)

// bbolt creates a database with one write of four pages, of which the first two
// are meta pages. It cannot open a file in which that write was cut short.
const (
	initialPages, metaPages = 4, 2
	// The offsets of two fields of a meta page.
	pageIDOffset, transactionIDOffset = 0, 64
)

// prepareCreation empties a database file whose creation was cut short by a full
// disk, a kill or a power cut, so that bbolt creates it again. While the state is
// being created, other processes are locked out until release is called.
func prepareCreation(dir string) (release func(), err error) {
	if created, err := isCreated(dir); created || err != nil {
		return func() {}, err
	}
	// bbolt's own lock is not held yet, and without one a second process could
	// empty the file that the first is creating.
	release, err = disk.Lock(filepath.Join(dir, "create.lock"))
	if errors.Is(err, disk.ErrLocked) {
		return nil, ErrLocked
	}
	if err != nil {
		return nil, err
	}
	created, err := isCreated(dir)
	if !created && err == nil {
		err = disk.Ignore(os.Truncate(filepath.Join(dir, databaseFile), 0), fs.ErrNotExist)
	}
	if err != nil {
		release()
		return nil, disk.Advise(err)
	}
	return release, nil
}

// isCreated reports whether anything may ever have been saved in the state. A used
// state whose file was later cut short counts as created, so that it is refused as
// damaged and not silently started again.
func isCreated(dir string) (bool, error) {
	path, pageSize := filepath.Join(dir, databaseFile), os.Getpagesize()
	info, err := os.Stat(path)
	if err != nil {
		return false, disk.Advise(disk.Ignore(err, fs.ErrNotExist))
	}
	if info.Size() > int64(initialPages*pageSize) { // the first save makes the file longer
		return true, nil
	}
	// The directory of blobs is made only after the database file is complete.
	if _, err := os.Stat(filepath.Join(dir, blobsDir)); err == nil {
		if info.Size() == 0 {
			return true, fmt.Errorf("%w (%s is empty)", ErrDamaged, databaseFile)
		}
		return true, nil
	}
	// A backup may have left that directory out, so the meta pages are checked too.
	content, err := os.ReadFile(path)
	if err != nil {
		return false, disk.Advise(err)
	}
	content = append(content, make([]byte, metaPages*pageSize)...)
	for id := range metaPages {
		page := content[id*pageSize:]
		// Both fields start as the page's number. What was never written reads as zero.
		if max(binary.NativeEndian.Uint64(page[pageIDOffset:]), binary.NativeEndian.Uint64(page[transactionIDOffset:])) > uint64(id) {
			return true, nil
		}
	}
	return false, nil
}
