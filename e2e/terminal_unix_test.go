//go:build unix

package e2e

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// atTerminal starts the command on a terminal of its own. All that the terminal is sent counts as stderr.
func (w *workdir) atTerminal(args ...string) (p *process, keyboard io.Writer) {
	w.t.Helper()
	p = &process{t: w.t, cmd: exec.Command(binary, args...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = w.dir, w.env
	terminal, err := pty.StartWithSize(p.cmd, &pty.Winsize{Rows: 24, Cols: 80})
	expect.NoError(w.t, err)
	go func() {
		_, _ = io.Copy(&p.stderr, terminal) // it ends with an error once the process has
		_, _ = p.cmd.Wait(), terminal.Close()
		close(p.ended)
	}()
	w.t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.ended
	})
	return p, terminal
}

func (p *process) shows(pattern string) {
	p.t.Helper()
	wanted := regexp.MustCompile(pattern)
	p.await("a screen like "+pattern, func() bool { return wanted.MatchString(p.stderr.String()) })
}

func TestReplayPrintsATableOnATerminal(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("a.csv", "item,n\nbookshelf,1\n\x1b[2J,2\n")
	replay, _ := w.atTerminal("replay", "a.csv")
	replay.exits(0)
	replay.shows(`^item {7}n\r\n-{9}  -\r\nbookshelf  1\r\n\\x1b\[2J +2\r\n\r1 file, 2 records in: .* to standard output\r\n$`)
}

func TestLogsOnATerminalAreTextAndHonourNoColor(t *testing.T) {
	t.Parallel()
	for setting, coloured := range map[string]bool{"TERM=xterm": true, "NO_COLOR=1": false, "TERM=dumb": false} {
		w := newWorkdir(t)
		w.env = append(w.env, setting)
		daemon, keyboard := w.atTerminal("run", "inbox/")
		daemon.shows(`\d\d:\d\d:\d\d.*INFO.* watching`)
		_, err := io.WriteString(keyboard, "\x03")
		expect.NoError(t, err)
		daemon.exits(0)
		daemon.shows(`\r0 files, 0 records in`)

		refusal, _ := w.atTerminal("replay")
		refusal.exits(2)
		for _, screen := range []string{daemon.stderr.String(), refusal.stderr.String()} {
			if strings.Contains(screen, "\x1b") != coloured {
				t.Errorf("with %s the terminal gets %q", setting, screen)
			}
		}
	}
}

// stalledReplay starts a replay whose output is a pipe that nobody reads yet.
func stalledReplay(t *testing.T) (replay *process, keyboard io.Writer, pipe *os.File) {
	w := newWorkdir(t)
	w.write("big.txt", strings.Repeat("a line that is repeated\n", 1<<20))
	expect.NoError(t, syscall.Mkfifo(w.path("pipe"), 0o600))
	pipe, err := os.OpenFile(w.path("pipe"), os.O_RDWR, 0)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = pipe.Close() })
	replay, keyboard = w.atTerminal("replay", "big.txt", "-o", "pipe", "--workers", "1")
	replay.shows(`\[[-=>]+\] [\d.]+ \w+ / 24.0 MiB .*/s .* left`)
	return replay, keyboard, pipe
}

func TestProgressBarGivesWayToTheSummary(t *testing.T) {
	t.Parallel()
	replay, _, pipe := stalledReplay(t)
	go func() { _, _ = io.Copy(io.Discard, pipe) }()
	replay.exits(0)
	replay.shows(`\x1b\[1A\x1b\[J\r1 file, 1,048,576 records in: .*\r\n$`) // up a line, and erase it
}

func TestSlowStopSaysHowToEndIt(t *testing.T) {
	t.Parallel()
	replay, keyboard, _ := stalledReplay(t)
	_, err := io.WriteString(keyboard, "\x03")
	expect.NoError(t, err)
	replay.logs("Ctrl-C again exits at once")
	_, err = io.WriteString(keyboard, "\x03")
	expect.NoError(t, err)
	replay.exits(-1)
}
