package e2e

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

type status struct {
	Running           *struct{ PID int }
	Records, Rejected int
	Files             []struct{ Path, Status, Cause string }
}

func (w *workdir) status(state string) (s status) {
	w.t.Helper()
	expect.NoError(w.t, json.Unmarshal([]byte(w.run("status", "--state", state, "--json", "--files").stdout.String()), &s))
	return s
}

func TestStatusAndRedoReachADaemon(t *testing.T) {
	t.Parallel()
	for name, state := range map[string]func(*testing.T) string{
		"directory":      func(*testing.T) string { return "state" },
		"deep directory": func(*testing.T) string { return strings.Repeat("a-long-name/", 12) + "state" },
		"JetStream":      func(t *testing.T) string { return natstest.Start(t).URL + "/progress" },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, state := newWorkdir(t), state(t)
			w.write("inbox/a.csv", "n\n1\nx\n")
			w.write("inbox/b.csv", "m\n2\n")
			args := []string{"run", "inbox", "--state", state, "--where", "n > 0", "--output-format", "lines"}
			daemon := w.start(args...)
			daemon.logs("watching")
			var s status
			daemon.await("receipts", func() bool {
				s = w.status(state)
				return len(s.Files) == 2 && s.Files[0].Status == "done" && s.Files[1].Status == "failed"
			})
			if s.Running == nil || s.Running.PID != daemon.cmd.Process.Pid || s.Rejected != 1 || !strings.Contains(s.Files[1].Cause, `"n"`) {
				t.Fatalf("status: %+v", s)
			}

			w.run("redo", "--state", state, "--files", "inbox/a.*").logs("the running pipeline reads 1 file again")
			daemon.await("the file again", func() bool { return len(daemon.stdout.lines()) >= 2 })
			daemon.stop()
			equalLines(t, "the output", daemon.stdout.lines(), []string{"1", "1"})

			if s := w.status(state); s.Running != nil || len(s.Files) != 2 {
				t.Fatalf("status after the end: %+v", s)
			}
			w.run("redo", "--state", state, "--failed").logs("the next run reads 1 file again")
			equalLines(t, "the failed file", w.run("replay", "inbox", "--state", state).stdout.lines(), []string{"m", "2"})
		})
	}
}

func TestSecondProcessOnAStateIsRefused(t *testing.T) {
	t.Parallel()
	w, address := newWorkdir(t), natstest.FreeAddress(t)
	w.write("inbox/a.txt", "one\n")
	args := []string{"run", "inbox", "-o", "out/", "--serve-nats", address}
	first := w.start(args...)
	first.logs("watching")
	second := w.start(args...)
	second.exits(1)
	second.logs("another process is using this state")

	w.write("inbox/b.txt", "two\n")
	first.await("both files", func() bool { return w.status(".streamer/default").Records == 2 })
	first.stop()
	equalLines(t, "the output", w.lines("out/part-*"), []string{"one", "two"})
}

func TestDaemonLogsJSONAndKeepsBadRecords(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("inbox/a.csv", "n\n1\n\x1b[2J\u009b\n-3\n")
	daemon := w.start("run", "inbox", "--where", "n > 0", "-o", "out/")
	daemon.await("the reject", func() bool { return len(w.lines(".streamer/default/rejects/part-*")) == 1 })
	daemon.stop()
	daemon.logs(`"in":3,"out":1,"filtered":1,"rejected":1`)
	for _, line := range daemon.stderr.lines() {
		if !json.Valid([]byte(line)) || strings.ContainsAny(line, "\x1b\u009b") {
			t.Errorf("a line of the log is %q", line)
		}
	}
}

func TestMetricsAndReadinessFollowAnOutput(t *testing.T) {
	t.Parallel()
	w, server := newWorkdir(t), natstest.Spawn(t)
	w.write("inbox/a.txt", "one\ntwo\n")
	daemon := w.start("run", "inbox", "-o", server.URL+"/lines", "--http", "0")
	daemon.logs("/metrics")
	base := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(daemon.stderr.String())
	answers := func(path string, code int, text string) {
		t.Helper()
		daemon.await(path+" to say "+text, func() bool {
			response, err := http.Get(base + path)
			expect.NoError(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			expect.NoError(t, err)
			return response.StatusCode == code && strings.Contains(string(body), text)
		})
	}
	answers("/readyz", http.StatusOK, "ok")
	answers("/metrics", http.StatusOK, `streamer_output_records{phase="visible",pipeline="default",stage="nats-out:lines"} 2`)

	server.Kill()
	w.write("inbox/b.txt", "three\n")
	answers("/readyz", http.StatusServiceUnavailable, "nats-out:lines")
	answers("/metrics", http.StatusOK, `streamer_stage_up{pipeline="default",stage="nats-out:lines"} 0`)
	answers("/healthz", http.StatusOK, "ok")
	if status := w.run("status").stdout.String(); !strings.Contains(status, "unreachable nats-out:lines") {
		t.Errorf("status during the outage:\n%s", status)
	}

	server.Restart()
	answers("/readyz", http.StatusOK, "ok")
	daemon.stop()
}

func TestClosedPipeEndsQuietly(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("big.txt", strings.Repeat("a line that is repeated\n", 200_000))
	head := func(args ...string) (code int, stderr string) {
		var messages strings.Builder
		cmd := exec.CommandContext(t.Context(), binary, args...)
		cmd.Dir, cmd.Env, cmd.Stderr = w.dir, w.env, &messages
		pipe, err := cmd.StdoutPipe()
		expect.NoError(t, err)
		expect.NoError(t, cmd.Start())
		_, err = bufio.NewReader(pipe).ReadString('\n')
		expect.NoError(t, err)
		expect.NoError(t, pipe.Close())
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode(), messages.String()
	}
	if code, stderr := head("replay", "big.txt"); code != 0 || stderr != "" {
		t.Errorf("code %d: %s", code, stderr)
	}
	// With another output it must not pass for a success.
	if code, stderr := head("replay", "big.txt", "-o", "-", "-o", "out/"); code != 1 || !strings.Contains(stderr, "unfinished") {
		t.Errorf("with two outputs, code %d: %s", code, stderr)
	}
	if entries, _ := os.ReadDir(w.dir); len(entries) != 1 {
		t.Errorf("left behind: %v", entries)
	}
}

func TestInterruptedReplayLeavesNothing(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, "replay", "-", "-o", "out/")
	cmd.Dir, cmd.Env, cmd.Stderr = w.dir, w.env, &stderr
	stdin, err := cmd.StdinPipe()
	expect.NoError(t, err)
	expect.NoError(t, cmd.Start())
	// More than a pipe holds, so the command is at work once this has been written.
	_, err = io.WriteString(stdin, strings.Repeat("a line that is repeated\n", 200_000))
	expect.NoError(t, err)
	expect.NoError(t, cmd.Process.Signal(os.Interrupt))
	_ = cmd.Wait()
	entries, _ := os.ReadDir(w.dir)
	if cmd.ProcessState.ExitCode() != 1 || !strings.Contains(stderr.String(), "interrupted") || len(entries) > 0 {
		t.Errorf("%v, leaving %v: %s", cmd.ProcessState, entries, &stderr)
	}
}
