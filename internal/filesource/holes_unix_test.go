//go:build unix

package filesource_test

import (
	"os"
	"syscall"
	"testing"
)

// A long write sets a file's times when it begins, and so does the first of many to a mapped page.
func TestHoleThatIsFilledWithoutChangingTheTimes(t *testing.T) {
	needLinux(t)
	in := newInbox(t)
	want := numbered("row", 0, 60)
	content := text(want)
	in.start()
	file, err := os.Create(in.path("a"))
	in.must(err)
	in.must(file.Truncate(int64(len(content))))
	mapped, err := syscall.Mmap(int(file.Fd()), 0, len(content), syscall.PROT_WRITE, syscall.MAP_SHARED)
	in.must(err)
	copy(mapped, text(want[:10]))
	in.expect(want[:10]...)
	in.outlastSettling()
	copy(mapped, content)
	in.must(syscall.Munmap(mapped))
	in.must(file.Close())
	in.expectFinally(want...)
	in.expectRejects()
}
