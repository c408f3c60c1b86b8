package keys

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// preferHugePages spares a large table most of its page faults and TLB misses.
func preferHugePages[T any](s []T) {
	size := cap(s) * int(unsafe.Sizeof(s[0]))
	if size < 4<<20 {
		return
	}
	start := unsafe.Pointer(unsafe.SliceData(s))
	_ = unix.Madvise(unsafe.Slice((*byte)(start), size)[-uintptr(start)%uintptr(os.Getpagesize()):], unix.MADV_HUGEPAGE) // only a hint
}
