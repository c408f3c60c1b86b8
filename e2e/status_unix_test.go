//go:build unix

package e2e

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestAPipeThatNoOneReadsBlocks(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("in/a.txt", strings.Repeat("a line that is repeated\n", 100_000))
	expect.NoError(t, syscall.Mkfifo(w.path("pipe"), 0o600))
	pipe, err := os.OpenFile(w.path("pipe"), os.O_RDWR, 0)
	expect.NoError(t, err)
	defer pipe.Close()
	d := w.watch("in/", "-o", "pipe")
	const verdict = "Blocked: pipe has taken nothing for"
	d.agrees(verdict, "blocked")
	d.shows(verdict, "busy 100%")

	go func() { _, _ = io.Copy(io.Discard, pipe) }() // until it is closed
	d.agrees("Caught up", "")
}
