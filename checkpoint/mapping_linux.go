package checkpoint

import (
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// releasePages takes the pages of a large state that have been read out of the
// process's resident memory. They stay in the system's cache. The address is safe to
// use because bbolt does not move its mapping while a transaction is open.
func releasePages(tx *bbolt.Tx) {
	if tx.Size() > 8<<20 {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
	}
}
