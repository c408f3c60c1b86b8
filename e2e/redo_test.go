package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

func (p *process) awaitRejected(w *workdir, state string, n int) {
	p.await("the rejects", func() bool { return w.status(state).Rejected == n })
}

func TestADaemonRedoesItsRejects(t *testing.T) {
	t.Parallel()
	for name, state := range map[string]func(*testing.T) string{
		"directory": func(*testing.T) string { return "state" },
		"JetStream": func(t *testing.T) string { return natstest.Start(t).URL + "/progress" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, state := newWorkdir(t), state(t)
			start := func(rule string) *process {
				daemon := w.start("run", "inbox", "--state", state, "--require", rule, "--select", "n", "--output-format", "lines")
				daemon.logs("watching")
				return daemon
			}
			w.write("inbox/a.csv", "n\n")
			daemon := start("n > 0")
			w.run("redo", "--rejects", "--state", state).logs("there are no rejected records")
			w.write("inbox/b.csv", "n\n-1\n")
			daemon.awaitRejected(w, state, 1)
			// The second reject is in a part that is still open.
			w.write("inbox/c.csv", "n\n-2\n")
			daemon.awaitRejected(w, state, 2)
			w.run("redo", "--rejects", "--state", state).logs("has sent 2 records through again, and rejected 2")
			daemon.stop()

			daemon = start("n > -2")
			w.run("redo", "--rejects", "--state", state).logs("has sent 2 records through again, and rejected 1")
			w.run("redo", "--rejects", "--state", state).logs("has sent 1 record through again, and rejected 1")
			daemon.stop()
			equalLines(t, "the output", daemon.stdout.lines(), []string{"-1"})
		})
	}
}

func TestRejectsAreRedoneOnceThroughKills(t *testing.T) {
	t.Parallel()
	const records = 6000
	w := newWorkdir(t)
	var input strings.Builder
	var want []string
	for n := range records {
		fmt.Fprintf(&input, "%d,%s\n", n, strings.Repeat("x", 200))
		if n%10 != 0 {
			want = append(want, strconv.Itoa(n))
		}
	}
	w.write("inbox/a.csv", "n,padding\n"+input.String())
	args := func(command, rule string) []string {
		return []string{command, "inbox", "--state", "state", "--rejects", "bad/", "--require", rule, "--select", "n", "-o", "out/", "--output-format", "lines", "--roll-size", "1KiB"}
	}
	w.run(args("replay", "n < 0")...)
	w.run("redo", "--rejects", "--state", "state")
	// Each kill comes as soon as there is more output, wherever that finds the daemon.
	for seen, kills := 0, 0; seen < len(want) && kills < 5; kills++ {
		daemon := w.start(args("run", "n % 10 != 0")...)
		daemon.logs("watching")
		if kills > 0 {
			daemon.await("more output", func() bool { return len(w.lines("out/part-*")) > seen })
		}
		daemon.kill()
		seen = len(w.lines("out/part-*"))
	}
	w.run(args("replay", "n % 10 != 0")...)
	equalLines(t, "the output", w.lines("out/part-*"), want)
	if got := len(w.lines("bad/part-*")); got != records+records/10 {
		t.Errorf("there are %d rejects, want %d and a tenth of them again", got, records)
	}
}

// editRejects applies a replacement to the parts in a folder.
func (w *workdir) editRejects(folder, pattern, replacement string) {
	parts, err := filepath.Glob(w.path(folder + "/part-*"))
	expect.NoError(w.t, err)
	for _, part := range parts {
		text, err := os.ReadFile(part)
		expect.NoError(w.t, err)
		expect.NoError(w.t, os.WriteFile(part+"~", text, 0o600)) // as an editor leaves it
		expect.NoError(w.t, os.WriteFile(part, regexp.MustCompile(pattern).ReplaceAll(text, []byte(replacement)), 0o600))
	}
}

func TestRejectsMayBeMendedOrFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string][2]string{
		"mended":        {`x;`, `7;`},
		"without trail": {`(?m)x;(.*),"redo":.*$`, `7;$1}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkdir(t)
			w.write("inbox/day=1/a.csv", "n;id\n1;a\nx;b\n")
			args := []string{"replay", "inbox", "--state", "state", "--rejects", "bad/", "--select", "id, n = n + day"}
			w.run(args...)
			expect.NoError(t, os.Remove(w.path("inbox/day=1/a.csv")))
			w.editRejects("bad", edit[0], edit[1])
			w.run("redo", "--rejects", "--state", "state")
			equalLines(t, "the output", w.run(args...).stdout.lines(), []string{"id,n", "b,8"})
		})
	}
}

func TestADamagedRejectStopsTheRedo(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("a.csv", "n\nx\n")
	args := []string{"replay", "a.csv", "--state", "state", "--rejects", "bad/"}
	w.run(append(slices.Clip(args), "--where", "n > 0")...)
	w.editRejects("bad", `"csv"`, `"nonsense"`)
	w.run("redo", "--rejects", "--state", "state")
	failed := w.start(args...)
	failed.exits(1)
	failed.logs(".jsonl:1 is no reject as streamer writes it")

	w.editRejects("bad", `"nonsense"`, `"csv"`)
	equalLines(t, "the output", w.run(args...).stdout.lines(), []string{"n", "x"})
}
