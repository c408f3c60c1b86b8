package e2e

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// The kept state was written in format 1 by a daemon that had closed two windows and held two.
func TestKeptWindowsResume(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the state holds paths of another kind")
	}
	t.Parallel()
	w := newWorkdir(t)
	expect.NoError(t, os.CopyFS(w.dir, os.DirFS("../testdata/window-states/1")))
	replay := []string{
		"replay", "in", "--state", "state", "--window", "1m/30s", "--time", "ts", "--group-by", "shop",
		"--agg", "high = max(x), n = count(), s = sum(x), kinds = count_distinct(x)", "--drop", "window_end", "-o", "out/", "--rejects", "rejects/",
	}
	w.write("in/2.csv", "ts,shop,x\n2024-05-07T10:00:40Z,a,8\n2024-05-07T10:01:25Z,a,2\n")
	w.run(replay...)
	w.write("in/3.csv", "ts,shop,x\n2024-05-07T10:01:31Z,,16\n")
	w.run(replay...)
	equalLines(t, "the output", w.lines("out/part-*")[3:], []string{
		"window_start,shop,high,n,s,kinds,_revision",
		"2024-05-07T10:00:30Z,a,2,2,4,1,0", "2024-05-07T10:00:30Z,,,1,4,1,0",
		"2024-05-07T10:01:00Z,a,2,2,4,1,0", "2024-05-07T10:01:00Z,,,1,4,1,0",
		"window_start,shop,high,n,s,kinds,_revision",
		"2024-05-07T10:01:00Z,,16,2,20,2,1", "2024-05-07T10:01:30Z,,16,1,16,1,0",
	})
	// A window that was closed then was not kept, so it cannot be revised.
	if rejects := w.lines("rejects/part-*"); len(rejects) != 1 || !strings.Contains(rejects[0], "late record") {
		t.Errorf("the rejects are %q", rejects)
	}
}

func TestAFileThatWaitsForItsWriterIsNotLate(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows that a writer has a file open")
	}
	t.Parallel()
	w := newWorkdir(t)
	w.write("in/first.csv", "ts\n1700000040\n")
	daemon := w.start("run", "in", "--window", "1m", "--time", "ts", "--agg", "n = count()", "--late", "reject", "--idle", "1h", "--settle", "200ms", "--select", "n")
	daemon.logs("caught up")
	slow, err := os.Create(w.path("in/slow.csv"))
	expect.NoError(t, err)
	_, err = fmt.Fprint(slow, "ts\n17000000")
	expect.NoError(t, err)
	daemon.await("the slow file's wait", func() bool { return strings.Contains(w.run("status").stdout.String(), "slow.csv") })
	w.write("in/fast.csv", "ts\n1700000041\n1700000100\n")
	time.Sleep(time.Second) // several times as long as event time would need to pass the window
	_, err = fmt.Fprint(slow, "42\n")
	expect.NoError(t, errors.Join(err, slow.Close()))
	daemon.await("the window", func() bool { return len(daemon.stdout.lines()) >= 2 })
	daemon.stop()
	equalLines(t, "the output", daemon.stdout.lines(), []string{"n", "3"})
}
