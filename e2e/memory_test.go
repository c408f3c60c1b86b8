package e2e

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// largeState has a pipeline for each kind of state, as flags that are separated by |.
var largeState = map[string]string{
	"distinct": "--distinct|user",
	"totals":   "--group-by|user|--agg|n = count(), kinds = count_distinct(x), final = last(x)",
	"windows":  "--window|20m/10m|--time|t|--group-by|user|--agg|n = count(), s = sum(x)",
	"sessions": "--session|5m|--time|t|--group-by|user|--agg|n = count(), head = first(x)",
}

// withManyUsers returns a directory whose input has far more users than fit in littleMemory.
func withManyUsers(t *testing.T) *workdir {
	w, random := newWorkdir(t), rand.New(rand.NewPCG(1, 2))
	for file := range 20 {
		text := []byte("t,user,x\n")
		for i := range 3000 {
			text = fmt.Appendf(text, "%d,user-%d,%d\n", 1700000000+file*150+i/20, random.IntN(40_000), random.IntN(5))
		}
		w.write(fmt.Sprintf("in/%02d.csv", file), string(text))
	}
	return w
}

var littleMemory = []string{"--max-memory", "1MiB"}

// results returns the records of a folder of CSV parts, each of which has a header.
func (w *workdir) results(dir string) []string {
	lines := w.lines(dir + "/part-*")
	if len(lines) < 30_000 {
		w.t.Fatalf("%s has only %d lines", dir, len(lines))
	}
	header := lines[0]
	return slices.DeleteFunc(lines, func(line string) bool { return line == header })
}

func TestStateOnDiskGivesTheSameResultsThroughKills(t *testing.T) {
	t.Parallel()
	for name, flags := range largeState {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, replay := withManyUsers(t), append([]string{"replay", "in"}, strings.Split(flags, "|")...)
			equalLines(t, "the output without state", w.run(slices.Concat(replay, littleMemory)...).stdout.lines(), w.run(replay...).stdout.lines())

			w.run(slices.Concat(replay, []string{"--state", "roomy", "-o", "want/"})...)
			args := slices.Concat(replay, littleMemory, []string{"--state", "tight", "-o", "got/"})
			runs := func() []string {
				names, _ := filepath.Glob(w.path("tight/blobs/run-*"))
				return names
			}
			for kill := range 4 {
				before, p := runs(), w.start(args...)
				p.await("a new run or the end", func() bool {
					return !slices.Equal(runs(), before) || strings.Contains(p.stderr.String(), "records in")
				})
				time.Sleep(time.Duration(kill) * 7 * time.Millisecond) // only to vary where the kill lands
				p.kill()
			}
			w.run(args...)
			equalLines(t, "the output with state", w.results("got"), w.results("want"))
			if len(runs()) == 0 {
				t.Error("nothing went to disk")
			}
		})
	}
}

func TestNoRoomOnDiskIsAClearErrorThatLosesNothing(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it needs ulimit")
	}
	t.Parallel()
	w, replay := withManyUsers(t), append([]string{"replay", "in"}, strings.Split(largeState["totals"], "|")...)
	w.run(slices.Concat(replay, []string{"-o", "want/"})...)
	args := slices.Concat(replay, littleMemory, []string{"-o", "got/"})
	limited := w.startProgram("sh", slices.Concat([]string{"-c", `ulimit -f 16; exec "$@"`, "sh", binary}, args)...)
	limited.exits(1)
	limited.logs("keeps what does not fit in memory in")
	equalLines(t, "the output of the failed run", w.lines("got/part-*"), nil)
	w.run(args...)
	equalLines(t, "the output", w.results("got"), w.results("want"))
}

func TestResettingAStepFreesItsStateOnDisk(t *testing.T) {
	t.Parallel()
	for id, flags := range map[string][]string{
		"distinct": slices.Concat(littleMemory, []string{"--distinct", "user"}),
		"join":     {"--join", "wide", "--on", "user", "--as", "other"},
	} {
		w, replay := withManyUsers(t), []string{"replay", "in", "--state", "state", "-o", "out/"}
		w.write("wide/a.csv", "user,text\n"+strings.Repeat("nobody,"+strings.Repeat("x", 1000)+"\n", 4000))
		w.run(slices.Concat(replay, flags)...)
		before, _ := filepath.Glob(w.path("state/blobs/*"))
		w.run(slices.Concat(replay, []string{"--reset-step", id})...)
		if after, _ := filepath.Glob(w.path("state/blobs/*")); len(before) == 0 || len(after) > 0 {
			t.Errorf("--%s had the blobs %v, and has left %v", id, before, after)
		}
	}
}
