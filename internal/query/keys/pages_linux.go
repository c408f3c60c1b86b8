package keys

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// preferHugePages asks the kernel to back a large slice with huge pages, which
// avoids most of its page faults and TLB misses.
func preferHugePages[T any](s []T) {
	if cap(s)*unchecked.SizeOf[T]() >= 4<<20 {
		_ = unix.Madvise(unchecked.PageAligned(s, os.Getpagesize()), unix.MADV_HUGEPAGE) // only a hint
	}
}
