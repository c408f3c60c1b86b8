package e2e

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/streamer/streamer/bench/nexmark"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestNexmarkAgreesWithDuckDB(t *testing.T) {
	t.Parallel()
	duckdb, err := exec.LookPath("duckdb")
	if err != nil {
		t.Skip("DuckDB is not installed")
	}
	events := t.TempDir()
	expect.NoError(t, nexmark.Generate(events, nexmark.Setting{Seed: 1, Events: 12_000, PerSecond: 60, PerFile: 2000}))
	for i, q := range nexmark.Queries {
		t.Run(q.Name, func(t *testing.T) {
			t.Parallel()
			pipeline, err := filepath.Abs(filepath.Join("..", "examples", "nexmark", q.Name+".yaml"))
			expect.NoError(t, err)
			prepare := func(inputs string) (w *workdir, args []string) {
				w = newWorkdir(t)
				// Output that only appends cannot take back a session that a late file extends.
				w.env = append(w.env, "NEXMARK="+w.path(inputs), "NEXMARK_OUT="+w.path("out"), "LATENESS=1h")
				if q.OwnOutput {
					return w, []string{"-c", pipeline}
				}
				return w, []string{"-c", pipeline, "-o", "out/"}
			}
			check := func(w *workdir) {
				t.Helper()
				_, err := q.Check(duckdb, events, w.path("out"))
				expect.NoError(t, err)
			}

			w, args := prepare("events")
			expect.NoError(t, os.CopyFS(w.path("events"), os.DirFS(events)))
			w.run(append([]string{"replay"}, args...)...)
			check(w)

			w, args = prepare("inbox")
			args = append(args, "--state", "state")
			deliverAmidKills(w, events, rand.New(rand.NewPCG(uint64(i), 0)), append([]string{"run", "--settle", "0", "--roll-interval", "0"}, args...))
			w.run(append([]string{"replay"}, args...)...) // which ends the last windows
			check(w)
		})
	}
}

// deliverAmidKills copies the files of events to the inbox in random order, and kills the daemon several times.
func deliverAmidKills(w *workdir, events string, random *rand.Rand, args []string) {
	deliver := func(name string) {
		content, err := os.ReadFile(filepath.Join(events, name))
		expect.NoError(w.t, err)
		w.write(filepath.Join("inbox", name), string(content))
	}
	deliver("side.csv")
	var names []string
	for _, kind := range nexmark.Kinds {
		expect.NoError(w.t, os.Mkdir(w.path("inbox/"+kind), 0o777))
		files, err := os.ReadDir(filepath.Join(events, kind))
		expect.NoError(w.t, err)
		for _, file := range files {
			names = append(names, filepath.Join(kind, file.Name()))
		}
	}
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for some := range slices.Chunk(names, 4) {
		daemon := w.start(args...)
		daemon.logs("caught up")
		for _, name := range some {
			time.Sleep(time.Duration(random.Int64N(int64(15 * time.Millisecond))))
			deliver(name)
		}
		time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond))))
		daemon.kill()
	}
	daemon := w.start(args...)
	daemon.logs("caught up")
	daemon.stop()
}
