//go:build unix

package e2e

import (
	"errors"
	"io"
	"os"
	"regexp"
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

func TestStatusOfSeveralPipelines(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	w.write("in/a.txt", "one\n")
	w.write("taken/part-00000.txt", "of another program\n")
	w.write("pipelines/good.yaml", "input: {paths: [../in/]}\noutputs: [{to: ../out/}]\n")
	w.write("pipelines/refused.yaml", "input: {paths: [../in/]}\noutputs: [{to: ../taken/}]\n")
	w.write("pipelines/wrong.yaml", "input: {paths: [../in/]}\nsteps: [{set: 'key = sha256(\"secret-salt\" + '}]\n")
	d := w.watch("-c", "pipelines/")
	d.serves(d.url+"status.json", `"verdict":"Caught up"`)
	d.serves(d.url+"readyz", "refused: stopped\nwrong: stopped\n")
	d.metric("condition", `condition="stopped",pipeline="good"`, 0)
	d.metric("condition", `condition="stopped",pipeline="wrong"`, 1)
	if page, _ := fetch(t, d.url+"status.json", ""); strings.Contains(page, "secret-") {
		t.Errorf("there is a secret in %s", page)
	}
	w.write("pipelines/broken.yaml", "input: [\n")
	var check *process
	d.await("status to give the cause", func() bool { // the pipeline is tried again and again
		check = w.start("status", "-c", "pipelines/", "--check")
		check.exits(1)
		return regexp.MustCompile(`refused: Stopped: .*it holds earlier output`).MatchString(check.stderr.String())
	})
	hasAll(t, check.stdout.String(), "pipeline    good\nstatus      Caught up")
	hasAll(t, check.stderr.String(), "wrong.yaml", "broken.yaml")
	w.run("status", "-c", "pipelines/good.yaml", "--check")

	expect.NoError(t, errors.Join(os.Remove(w.path("pipelines/refused.yaml")), os.Remove(w.path("pipelines/broken.yaml"))))
	expect.NoError(t, d.cmd.Process.Signal(syscall.SIGHUP))
	d.await("the pipeline to go", func() bool {
		ready, _ := fetch(t, d.url+"readyz", "")
		return ready == "wrong: stopped\n"
	})
	d.shows("wrong · Stopped: ", "Caught up")
}
