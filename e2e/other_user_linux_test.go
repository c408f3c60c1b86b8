package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// beginAsNobody starts the daemon as a user who gets no lease on the test's files.
func (w *watch) beginAsNobody() {
	w.t.Helper()
	setpriv, err := exec.LookPath("setpriv")
	if err != nil || os.Geteuid() != 0 {
		w.t.Skip("only root, with setpriv, can start the daemon as another user")
	}
	for _, dir := range []string{filepath.Dir(binary), filepath.Dir(w.dir), w.dir, w.path("in")} {
		expect.NoError(w.t, os.Chmod(dir, 0o777))
	}
	w.process = w.startProgram(setpriv, append([]string{"--reuid=65534", "--regid=65534", "--clear-groups", binary, "run"}, w.flags...)...)
	w.logs("caught up")
}

func TestAnotherUsersWritersAreNotTorn(t *testing.T) {
	w := newWatch(t, "--after", "delete", "--after-delay", "1ms")
	w.beginAsNobody()
	write, finish := w.openLog("in/upload.txt")
	write("upload 1\n")
	buffered, finishBuffered := w.openLog("in/buffered.txt")
	buffered("1234")
	w.shell("in", `printf 'log 1\nlog' >app.log; printf ' ' >>app.log`)
	private, err := os.OpenFile(w.path("in/private.txt"), os.O_CREATE|os.O_WRONLY, 0o600)
	expect.NoError(t, err)
	_, err = private.WriteString("private\n")
	expect.NoError(t, err)
	w.outlastSettling("x")

	write("upload 2")
	finish()
	buffered("567.89\n")
	finishBuffered()
	w.shell("in", `echo 2 >>app.log`)
	expect.NoError(t, private.Chmod(0o644))
	expect.NoError(t, private.Close())
	w.await("an empty inbox", func() bool { left, _ := os.ReadDir(w.path("in")); return len(left) == 0 })
	equalLines(t, "the output", w.end(), []string{"1234567.89", "log 1", "log 2", "private", "upload 1", "upload 2", "x"})
}

func TestAnotherUsersWriterThatIsOlderThanTheDaemon(t *testing.T) {
	w := newWatch(t, "--after", "delete", "--after-delay", "1ms")
	write, finish := w.openLog("in/upload.txt")
	write("one\ntw")
	whole, finishWhole := w.openLog("in/whole.txt")
	whole("1\n")
	w.beginAsNobody()
	w.outlastSettling("x")
	write("o\n")
	finish()
	whole("2\n")
	finishWhole()
	w.awaitLines(5)
	equalLines(t, "the output", w.end(), []string{"1", "2", "one", "two", "x"})
}

func TestAnotherUsersFileThatIsRenamedInIsReadAtOnce(t *testing.T) {
	w := newWatch(t, "--settle", "1h")
	w.beginAsNobody()
	w.write("in/a.txt", "plain")
	w.shell(".", "printf compressed | gzip >b.txt.gz; mv b.txt.gz in/")
	w.awaitLines(2)
	equalLines(t, "the output", w.end(), []string{"compressed", "plain"})
}
