package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"testing"
)

func TestCommandsInThePipelinesPageRun(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("there is no sh on PATH")
	}
	w := newWorkdir(t)
	check(t, os.CopyFS(w.path("testdata/inbox"), os.DirFS("../testdata/inbox")))
	check(t, os.RemoveAll(w.path("testdata/inbox/more-orders.csv"))) // the demo drops it in
	page, err := os.ReadFile("../docs/pipelines.md")
	check(t, err)
	for _, block := range regexp.MustCompile("(?s)```(sh|yaml)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if block[1] == "yaml" {
			w.write("pipeline.yaml", block[2])
			continue
		}
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", block[2])
		cmd.Dir, cmd.Env = w.dir, w.env
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s%v:\n%s", block[2], err, output)
		}
	}
	equalLines(t, "the big orders", w.lines("big/part-*"), []string{"id,customer,total", "1006,c31,658.00"})
}
