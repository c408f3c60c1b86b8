package hugepage

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// Advise asks for huge pages for a large slice that is yet to be written.
func Advise[T any](s []T) {
	if cap(s)*unchecked.SizeOf[T]() >= 4<<20 {
		_ = unix.Madvise(unchecked.PageAligned(s, os.Getpagesize()), unix.MADV_HUGEPAGE) // only a hint
	}
}
