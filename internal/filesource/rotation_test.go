package filesource_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/packtest"
)

// logrotate returns what rotates app.log once.
func (in *inbox) logrotate(options string) func(round int) {
	program, err := exec.LookPath("logrotate")
	if err != nil {
		in.Skip("logrotate is not installed")
	}
	in.must(os.Chmod(in.dir, 0o755))
	in.must(os.Mkdir(in.path("old"), 0o755))
	own := in.TempDir()
	return func(round int) {
		config := fmt.Sprintf("%q {\nrotate 20\ndateformat -2024010%d\n%s\n}\n", in.path("app.log"), round, strings.ReplaceAll(options, ",", "\n"))
		if err := os.WriteFile(filepath.Join(own, "conf"), []byte(config), 0o600); err != nil {
			in.Error(err)
		}
		if out, err := exec.Command(program, "-f", "-s", filepath.Join(own, "status"), filepath.Join(own, "conf")).CombinedOutput(); err != nil {
			in.Errorf("%v: %s", err, out)
		}
	}
}

// expectEachLineOnce logs through four rotations. The source has caught up before each,
// unless mode is "racing". It is stopped for each if mode is "down", and for two in a
// row if mode is "down twice".
func (in *inbox) expectEachLineOnce(rotate func(round int), mode string) {
	var want []string
	log := func(count int) {
		lines := numbered("line", len(want), len(want)+count)
		in.append("app.log", text(lines))
		want = append(want, lines...)
	}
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
}

func TestLogrotate(t *testing.T) {
	for _, options := range []string{
		"create", "copytruncate", "create,compress", "copytruncate,compress", "create,compress,delaycompress",
		"copytruncate,compress,delaycompress", "create,dateext,compress", "copytruncate,dateext", "copytruncate,extension .log,compress",
		"copytruncate,olddir old", "create,compress,olddir old", "copytruncate,dateext,compress,delaycompress,olddir old",
		"copytruncate,addextension .old",
	} {
		for _, mode := range []string{"caught up", "racing", "down", "down twice"} {
			t.Run(options+"/"+mode, func(t *testing.T) {
				in := newInbox(t)
				rotate := in.logrotate(options)
				in.expectEachLineOnce(rotate, mode)
			})
		}
	}
}

// TestCopytruncateUnderAWriter lets logrotate lose lines, as it does under load.
// Those that it keeps must be read, and no line twice.
func TestCopytruncateUnderAWriter(t *testing.T) {
	in := newInbox(t)
	rotate := in.logrotate("copytruncate")
	writer, count := in.open("app.log"), 0
	in.watch()
	for round := range 6 {
		count += 500
		in.append("app.log", text(numbered("line", count-500, count)))
		rotated := make(chan struct{})
		go func() { defer close(rotated); rotate(round) }()
		for busy := true; busy; count++ {
			_, err := writer.WriteString(text(numbered("line", count, count+1)))
			in.must(err)
			select {
			case <-rotated:
				busy = false
			case <-time.After(time.Millisecond):
			}
		}
	}
	in.must(writer.Close())
	in.stop()
	in.replay()
	read := map[string]int{}
	for _, line := range in.lines.Items() {
		read[line]++
		if read[line] > 1 {
			t.Fatalf("%q was read twice", line)
		}
	}
	names, _ := filepath.Glob(in.path("app.log*"))
	for _, name := range names {
		content, err := os.ReadFile(name)
		in.must(err)
		for line := range strings.Lines(string(content)) {
			if line, whole := strings.CutSuffix(line, "\n"); whole && read[line] == 0 {
				t.Fatalf("%q of %s was not read", line, name)
			}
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

func TestOriginalIsRememberedWhileItsCopyWaits(t *testing.T) {
	in := newInbox(t)
	in.input.KeepReceipts = time.Nanosecond
	lines := numbered("line", 0, 100)
	in.write("app.log", text(lines))
	in.replay()
	copying := in.open("app.log.1.gz")
	_, err := copying.WriteString(packtest.Gzip(text(lines)))
	in.must(err)
	in.must(os.Remove(in.path("app.log")))
	in.replay()
	in.replay()
	in.must(copying.Close())
	in.replay()
	in.expect(lines...)
}

func TestShorterSiblingThatOnlyStartsAlikeIsRead(t *testing.T) {
	header, rows := []string{strings.Repeat("column,", 10)}, numbered("row", 0, 30)
	for name, c := range map[string]struct {
		shared []string
		vacate func(*inbox)
	}{
		"same header": {header, func(in *inbox) { in.write("a", "") }},
		"removed":     {rows, func(in *inbox) { in.must(os.Remove(in.path("a"))) }},
		"old": {rows, func(in *inbox) {
			in.write("a", "")
			in.must(os.Chtimes(in.path(".sibling"), time.Time{}, time.Now().Add(-time.Hour)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInbox(t)
			first, second := slices.Concat(c.shared, []string{"one", "two"}), slices.Concat(c.shared, []string{"3"})
			in.write("a", text(first))
			in.write(".sibling", text(second))
			in.replay()
			c.vacate(in)
			in.rename(".sibling", "a.1")
			in.replay()
			if got := in.lines.Items(); !slices.Equal(got, slices.Concat(first, second)) {
				t.Errorf("got %d lines, want %d", len(got), len(first)+len(second))
			}
		})
	}
}

func TestCopiesUnderOtherNames(t *testing.T) {
	for name, isCopy := range map[string]bool{
		"app/a.log.old": true, "app/a.old.log": true, "app/a.log-may": true, "app/a.log.bak.gz": true,
		"app/old/a.log.1": true, "old/a.log-20240507": true, "a.log.1": true,
		"app/b.log": false, "app/a-eu.log": false, "other/a.log": false, "host=b/a.log.1": false, "busy/a.log.1": false,
	} {
		t.Run(name, func(t *testing.T) {
			in := newInbox(t)
			in.write("app/a.log", "1\n2\n")
			in.write("busy/a.log", "")
			in.replay()
			content, want := "1\n2\n3\n", []string{"1", "2", "3", "4"}
			if strings.HasSuffix(name, ".gz") {
				content = packtest.Gzip(content)
			}
			if !isCopy {
				want = append(want, "1", "2")
			}
			in.write(name, content)
			in.write("app/a.log", "4\n")
			in.watch()
			in.expectFinally(want...)
		})
	}
}

func TestEqualFileThatCannotBeACopyIsRead(t *testing.T) {
	for name, after := range map[string]bool{"written later": false, "original removed by --after": true} {
		t.Run(name, func(t *testing.T) {
			in := newInbox(t)
			in.input.After.Delete = after
			in.write("a.log", "1\n")
			in.replay()
			in.must(os.RemoveAll(in.path("a.log")))
			in.replay()
			in.write("old/a.log.1", "1\n")
			if !after {
				in.must(os.Chtimes(in.path("old/a.log.1"), time.Time{}, time.Now().Add(time.Hour)))
			}
			in.replay()
			in.expectFinally("1", "1")
		})
	}
}

func TestSmallCopyOfALogThatWasReadFurther(t *testing.T) {
	for _, copied := range []int{1, 2, 3, 17, 40, 900} {
		t.Run(fmt.Sprint(copied), func(t *testing.T) {
			in := newInbox(t)
			lines := numbered("line", 0, 5000)
			in.write("app.log", "")
			in.replay()
			in.append("app.log", text(lines))
			in.write(".copy", text(lines[:copied]))
			in.write(".sibling", text(lines[:1])+"other\n")
			in.replay()
			in.rename(".copy", "app.log.2")
			in.rename(".sibling", "app.log.1")
			in.write("app.log", "new\n")
			in.replay()
			in.expect(append(lines, "new", lines[0], "other")...)
		})
	}
}

func TestCopiesOfManyLogsOfOneName(t *testing.T) {
	in := newInbox(t)
	lines := numbered("host", 0, 40)
	for host, line := range lines {
		in.write(fmt.Sprintf("live/%d/web/app.log", host), line+"\n")
	}
	in.replay()
	for host, line := range lines {
		in.write(fmt.Sprintf("old/%d/web/app.log.1", host), line+"\n")
		in.write(fmt.Sprintf("live/%d/web/app.log", host), "")
	}
	in.write("old/stranger/web/app.log.1", lines[0]+"\n")
	in.write("a-stranger/app.log.1", lines[1]+"\n")
	in.replay()
	in.expect(append(lines, lines[0], lines[1])...)
}

func TestCopytruncateAndThenARename(t *testing.T) {
	for name, header := range map[string][]string{"short": nil, "long header": numbered("header", 0, 50)} {
		t.Run(name, func(t *testing.T) {
			in := newInbox(t)
			first, second := slices.Concat(header, numbered("line", 0, 100)), slices.Concat(header, []string{"new"})
			in.write("app.log", text(first))
			in.replay()
			in.write("app.log-20240101", text(first))
			in.write("app.log", text(second))
			in.rename("app.log", "app.log-20240102")
			in.write("app.log", "")
			in.replay()
			in.expectFinally(slices.Concat(first, second)...)
		})
	}
}
