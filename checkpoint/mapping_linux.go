package checkpoint

import (
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// unmap gives back the pages that a scan of a large state has touched. They stay in
// the system's cache, and the transaction keeps the mapping where it is.
func unmap(tx *bbolt.Tx) {
	if tx.Size() > 8<<20 {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
	}
}
