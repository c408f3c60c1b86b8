//go:build unix

package e2e

import (
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/natstest"
)

// The tutorial's shell blocks run in an empty directory. A block in another language is what the one before it prints.
func TestTutorial(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	page := strings.ReplaceAll(repoFile(t, "docs/tutorial.md"), "127.0.0.1:4222", natstest.FreeAddress(t))
	for _, part := range strings.SplitAfter(page, "`kill -9`") {
		var daemon *process
		all := codeBlock.FindAllStringSubmatch(part, -1)
		for i, block := range all {
			language, script := block[1], block[2]
			run := func() *process {
				p := w.startProgram("sh", "-ec", script)
				p.exits(0)
				return p
			}
			switch {
			case language != "shell":
			case strings.HasPrefix(script, "streamer run "):
				daemon = w.start(strings.Fields(script)[1:]...)
				daemon.logs("caught up")
				daemon.await("the commit", func() bool {
					return strings.Contains(w.run("status", "-c", "orders.yaml").stdout.String(), "Caught up")
				})
			case i+1 < len(all) && all[i+1][1] != "shell":
				equalLines(t, "the output of "+script, run().stdout.lines(), splitLines(all[i+1][2]))
			default:
				run()
			}
		}
		daemon.kill()
	}
}
