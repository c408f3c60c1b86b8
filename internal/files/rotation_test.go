package files_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestLogrotate(t *testing.T) {
	program, err := exec.LookPath("logrotate")
	if err != nil {
		t.Skip("logrotate is not installed")
	}
	for _, options := range []string{
		"create", "copytruncate", "create,compress", "copytruncate,compress", "create,compress,delaycompress",
		"copytruncate,compress,delaycompress", "create,dateext,compress", "copytruncate,dateext", "copytruncate,extension .log,compress",
	} {
		for _, mode := range []string{"caught up", "racing", "down", "down twice"} {
			t.Run(options+"/"+mode, func(t *testing.T) {
				in := newInbox(t)
				own := t.TempDir()
				rotate := func(round int) {
					config := fmt.Sprintf("%q {\nrotate 20\ndateformat -2024010%d\n%s\n}\n", in.path("app.log"), round, strings.ReplaceAll(options, ",", "\n"))
					in.must(os.WriteFile(filepath.Join(own, "conf"), []byte(config), 0o600))
					if out, err := exec.Command(program, "-f", "-s", filepath.Join(own, "status"), filepath.Join(own, "conf")).CombinedOutput(); err != nil {
						t.Fatalf("%v: %s", err, out)
					}
				}
				var want []string
				log := func(count int) {
					lines := numbered("line", len(want), len(want)+count)
					in.append("app.log", text(lines))
					want = append(want, lines...)
				}
				in.must(os.Chmod(in.dir, 0o755))
				in.watch()
				for round := 1; round <= 4; round++ {
					log(100 / round)
					if mode != "racing" && (mode != "down twice" || round%2 == 1) {
						in.expect(want...)
					}
					if strings.HasPrefix(mode, "down") {
						in.stop()
					}
					log(round)
					rotate(round)
					log(3)
					if mode == "down" || mode == "down twice" && round%2 == 0 {
						in.watch()
					}
				}
				in.expectFinally(want...)
				in.expectRejects()
			})
		}
	}
}

func TestWritesToARenamedLog(t *testing.T) {
	in := newInbox(t)
	in.write("app.log", "1\n")
	in.watch()
	in.expect("1")
	in.rename("app.log", "app.log.1")
	in.append("app.log.1", "2\n3\n")
	in.write("app.log", "1\n4\n")
	in.expectFinally("1", "2", "3", "1", "4")
}

func TestLinesReadBetweenCopyAndTruncation(t *testing.T) {
	in := newInbox(t)
	lines := numbered("line", 0, 100)
	in.write("app.log", text(lines))
	in.write(".copy", text(lines[:95]))
	in.replay()
	in.rename(".copy", "app.log.1")
	in.write("app.log", "new\n")
	in.watch()
	in.expectFinally(append(lines, "new")...)
}

func TestCopyOfAnIntactFileIsRead(t *testing.T) {
	in := newInbox(t)
	lines := numbered("line", 0, 100)
	in.write("a.log", text(lines))
	in.replay()
	in.write("a.log.1", text(lines))
	in.watch()
	in.expectFinally(slices.Concat(lines, lines)...)
}
