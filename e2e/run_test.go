package e2e

import "testing"

func TestRunFollowsADirectoryAndResumes(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("inbox/a.txt", "one\n")
	daemon := w.start("run", "inbox")
	daemon.await("the backlog", func() bool { return len(daemon.stdout.lines()) == 1 })
	w.write("inbox/b.txt", "two\n")
	daemon.await("the new file", func() bool { return len(daemon.stdout.lines()) == 2 })
	daemon.stop()
	equalLines(t, "the first run", daemon.stdout.lines(), []string{"one", "two"})

	w.write("inbox/c.txt", "three\n")
	daemon = w.start("run", "inbox")
	daemon.await("the third file", func() bool { return len(daemon.stdout.lines()) > 0 })
	daemon.stop()
	equalLines(t, "the second run", daemon.stdout.lines(), []string{"three"})
}
