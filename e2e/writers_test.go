package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// A watch is a daemon on in/, with the default settings for its input.
type watch struct {
	*workdir
	*process
	t     *testing.T
	flags []string
}

func newWatch(t *testing.T, flags ...string) *watch {
	if runtime.GOOS != "linux" {
		t.Skip("these tests use GNU tools, and need to see a file's writers")
	}
	t.Parallel()
	flags = append(flags, "in", "-o", "out/", "--roll-interval", "0", "--state", "state", "--rejects", "bad/")
	w := &watch{workdir: newWorkdir(t), t: t, flags: flags}
	expect.NoError(t, os.Mkdir(w.path("in"), 0o755))
	return w
}

func (w *watch) begin() { w.process = w.start(append([]string{"run"}, w.flags...)...) }

func (w *watch) awaitLines(count int) {
	w.t.Helper()
	w.await(fmt.Sprint(count, " lines"), func() bool { return len(w.lines("out/part-*")) >= count })
}

// end stops the daemon, has a replay classify all that still waits, and returns the
// output in sorted order.
func (w *watch) end() []string {
	w.t.Helper()
	w.stop()
	w.run(append([]string{"replay"}, w.flags...)...)
	equalLines(w.t, "rejects", w.lines("bad/part-*"), nil)
	return slices.Sorted(slices.Values(w.lines("out/part-*")))
}

// shell runs a script in a folder. There, `log A B` prints the folder's lines A to B.
func (w *watch) shell(folder, script string) {
	w.t.Helper()
	expect.NoError(w.t, os.MkdirAll(w.path(folder), 0o755))
	command := exec.Command("sh", "-ec", `log() { seq -f "${PWD##*/} %04g" $1 $2; }; `+script)
	command.Dir, command.Env = w.path(folder), slices.Concat(w.env, []string{"PWD=" + w.path(folder)})
	if said, err := command.CombinedOutput(); err != nil {
		w.t.Fatalf("%s: %v\n%s", script, err, said)
	}
}

func logLines(folder string, count int) (lines []string) {
	for i := range count {
		lines = append(lines, fmt.Sprintf("%s %04d", filepath.Base(folder), i+1))
	}
	return lines
}

// rotations has logrotate rotate app.log twice.
func rotations(options string) string {
	return `for n in 1 2; do
		log ${n}01 ${n}50 >>app.log
		printf '%s\n' "$PWD/app.log {" "rotate 9" "dateformat -2024010$n" ` + options + ` "}" >.conf
		chmod 600 .conf; logrotate -f -s .status .conf
		log ${n}51 $((n+1))00 >>app.log
	done`
}

// Each script finds lines 1 to 100 in app.log, and adds those up to 300. The pauses
// give a daemon the chance to see what it should not read.
var tools = map[string]struct{ needs, script string }{
	"create":         {"logrotate", rotations("create")},
	"copytruncate":   {"logrotate", rotations("copytruncate")},
	"compress":       {"logrotate", rotations("create compress")},
	"delaycompress":  {"logrotate", rotations("copytruncate compress delaycompress")},
	"dateext":        {"logrotate", rotations("create dateext")},
	"all-at-once":    {"logrotate", rotations("copytruncate compress dateext")},
	"rsync":          {"rsync", `log 1 300 >.new; rsync .new app.log`},
	"rsync-in-place": {"rsync", `log 1 300 >.new; rsync --inplace .new app.log`},
	"vim":            {"vim", `log 101 300 >.more; vim -u NONE -i NONE -Nes -c '$r .more' -c wq app.log`},
	"editor-renames": {"sh", `mv app.log app.log~; sleep .1; log 1 300 >app.log; sleep .1; rm app.log~`},
	"editor-copies":  {"sh", `cp app.log app.log~; cp app.log '#app.log#'; sleep .1; log 1 300 >app.log`},
	"sed":            {"sed", `log 101 300 >.more; sed -i -u -e '50e sleep .1' -e '$r .more' app.log`},
	"perl":           {"perl", `log 101 300 >.more; perl -i -pe '$|=1; select undef, undef, undef, .1 if $. == 50; $_ .= qx(cat .more) if eof' app.log`},
	"cp-p-same":      {"cp", `cp -p app.log .copy; cp -p .copy app.log; log 101 300 >>app.log`},
	"cp-p-old":       {"cp", `log 101 200 >.new; touch -d 2001-01-01 .new; cp -p .new app.log; log 201 300 >.new; cp -p .new b.log`},
	"from-future":    {"touch", `touch -d 2099-01-01 app.log; log 101 300 >b.log; touch -d 2099-01-01 b.log`},
	"slow-rewrite":   {"sh", `{ log 1 50; sleep .1; log 51 300; } >app.log`},
	"reused-inode":   {"sh", `rm app.log; log 101 300 >app.log`},
	"swapped":        {"sh", `log 101 200 >b.log; sleep .1; mv app.log .x; mv b.log app.log; mv .x b.log; log 201 300 >>b.log`},
	"moved-in":       {"sh", `mkdir -p .new/a/b; log 101 300 >.new/a/b/c.log; mv app.log .new/a; mv .new new`},
	"link-then-drop": {"ln", `ln app.log app.log.1; sleep .1; rm app.log; log 101 300 >app.log`},
	"there-and-back": {"gzip", `gzip app.log; sleep .1; gunzip app.log.gz; log 101 300 >>app.log`},
}

func TestEveryLineOnceWhateverToolsDoToAFile(t *testing.T) {
	for _, mode := range []string{"running", "down"} {
		t.Run(mode, func(t *testing.T) {
			w := newWatch(t)
			var names []string
			for name, tool := range tools {
				if _, err := exec.LookPath(tool.needs); err != nil {
					t.Logf("skipping %s: %v", name, err)
					continue
				}
				names = append(names, name)
				w.shell("in/"+name, "log 1 100 >app.log")
			}
			w.begin()
			w.awaitLines(100 * len(names))
			if mode == "down" {
				w.kill()
			}
			for _, name := range names {
				w.shell("in/"+name, tools[name].script)
			}
			if mode == "down" {
				w.begin()
			}
			w.await("the last lines", func() bool {
				return len(slices.Compact(slices.Sorted(slices.Values(w.lines("out/part-*"))))) >= 300*len(names)
			})
			all := w.end()
			for _, name := range names {
				got := slices.DeleteFunc(slices.Clone(all), func(line string) bool { return !strings.HasPrefix(line, name+" ") })
				t.Run(name, func(t *testing.T) { equalLines(t, "the output", got, logLines(name, 300)) })
			}
		})
	}
}

// outlastSettling returns once a file that is written now has had time to settle.
func (w *watch) outlastSettling(name string) {
	w.t.Helper()
	expect.NoError(w.t, os.WriteFile(w.path("in/"+name), []byte(name), 0o666))
	w.await(name, func() bool { return slices.Contains(w.lines("out/part-*"), name) })
}

func (w *watch) openLog(name string) (write func(text string), finish func()) {
	file, err := os.Create(w.path(name))
	expect.NoError(w.t, err)
	return func(text string) {
		_, err := file.WriteString(text)
		expect.NoError(w.t, err)
	}, func() { expect.NoError(w.t, file.Close()) }
}

func TestSlowWriterKeepsItsLineAndItsFile(t *testing.T) {
	w := newWatch(t, "--after", "delete", "--after-delay", "1ms")
	write, finish := w.openLog("in/slow.log")
	write("one\ntw")
	w.begin()
	w.outlastSettling("x")
	w.kill()
	w.begin()
	write("o\n")
	w.outlastSettling("y")
	write("three")
	finish()
	w.await("an empty inbox", func() bool { left, _ := os.ReadDir(w.path("in")); return len(left) == 0 })
	equalLines(t, "the output", w.end(), []string{"one", "three", "two", "x", "y"})
}

func TestPendingStackTraceSurvivesAKill(t *testing.T) {
	w := newWatch(t, "--record-start", `^\S`, "--output-format", "jsonl")
	write, finish := w.openLog("in/app.log")
	write("first\n at a\nsecond\n at b\n")
	w.begin()
	w.awaitLines(1)
	w.kill()
	write(" at c\nthird\n at d\n")
	finish()
	w.begin()
	w.awaitLines(3)
	equalLines(t, "the output", w.end(), []string{`{"line":"first\n at a"}`, `{"line":"second\n at b\n at c"}`, `{"line":"third\n at d"}`})
}

func TestMarkedFilesAreMovedOnceThroughKills(t *testing.T) {
	w := newWatch(t, "--ready", "marker:.ok", "--after", "move:done", "--after-delay", "1ms")
	w.write("in/unmarked.log", "unmarked\n")
	var want []string
	for round := range 10 {
		w.begin()
		for i := range 10 {
			name := fmt.Sprintf("%d-%d.log", round, i)
			w.write("in/"+name, name)
			w.write("in/"+name+".ok", "")
			want = append(want, name)
		}
		w.awaitLines(len(want) - round)
		w.kill()
	}
	w.begin()
	w.await("the moves", func() bool { moved, _ := os.ReadDir(w.path("done")); return len(moved) >= len(want) })
	equalLines(t, "the output", w.end(), want)
	equalLines(t, "what is left", w.lines("in/*.log"), []string{"unmarked"})

	w.begin()
	w.logs("watching")
	w.run("redo", "--state", "state", "--files", "3-3.log")
	w.awaitLines(len(want) + 1)
	equalLines(t, "the output after redo", w.end(), slices.Insert(want, 33, "3-3.log"))
}

// A writer without O_APPEND leaves a hole where copytruncate has cut.
func TestHoleIsReportedAndTheLinesAfterItAreRead(t *testing.T) {
	w := newWatch(t)
	w.shell("in", "truncate -s 200M app.log; log 1 3 >>app.log")
	w.begin()
	w.awaitLines(3)
	w.stop()
	equalLines(t, "the output", w.lines("out/part-*"), logLines("in", 3))
	if bad := w.lines("bad/part-*"); len(bad) != 1 || !strings.Contains(bad[0], "NUL bytes") {
		t.Errorf("the rejects are %.300q", bad)
	}
}

func TestOffsetsCountAByteOrderMark(t *testing.T) {
	w := newWatch(t)
	w.write("in/a.csv", "\ufeffid\r\n1\r\n")
	w.write("in/b.jsonl", "\ufeff{\"id\":2}\r\n")
	w.write("in/c.jsonl", "\ufeff{\"id\":3}\r\n")
	w.shell("in", "gzip c.jsonl")
	rows := w.run("replay", "in", "--select", "id, _offset", "--output-format", "csv").stdout.lines()
	equalLines(t, "the output", rows, []string{"id,_offset", "1,7", "2,3", "3,3"})
}

func TestOverflowingEventsHideNoFile(t *testing.T) {
	w := newWatch(t, "--poll", "1h")
	w.begin()
	w.logs("caught up")
	w.shell(".", fmt.Sprint("kill -STOP ", w.cmd.Process.Pid))
	// Linux queues 16,384 events, and merges only those that are alike and adjacent.
	first, finishFirst := w.openLog("in/.first")
	second, finishSecond := w.openLog("in/.second")
	for range 10_000 {
		first(".")
		second(".")
	}
	finishFirst()
	finishSecond()
	w.write("in/new/a.log", "late\n")
	w.shell(".", fmt.Sprint("kill -CONT ", w.cmd.Process.Pid))
	w.awaitLines(1)
	equalLines(t, "the output", w.end(), []string{"late"})
}
