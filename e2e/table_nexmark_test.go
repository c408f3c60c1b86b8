package e2e

import (
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/bench/nexmark"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// A table holds the current answer, and nothing else, though files come in any order and no lateness is allowed for.
func TestNexmarkIntoTablesAgreesWithDuckDB(t *testing.T) {
	duckdb, err := exec.LookPath("duckdb")
	if err != nil {
		t.Skip("DuckDB is not installed")
	}
	events := t.TempDir()
	expect.NoError(t, nexmark.Generate(events, nexmark.Setting{Seed: 2, Events: 6000, PerSecond: 30, PerFile: 1000}))
	inLakes(t, func(t *testing.T, shared *lake) {
		for i, q := range nexmark.Queries {
			// Iceberg has the same sink, so it gets one query of each kind.
			if q.OwnOutput || q.Key == "" && q.Name != "q3" || shared.catalog != "" && !slices.Contains([]string{"q3", "q4", "q5", "q11", "q19"}, q.Name) {
				continue
			}
			t.Run(q.Name, func(t *testing.T) {
				pipeline, err := filepath.Abs(filepath.Join("..", "examples", "nexmark", q.Name+".yaml"))
				expect.NoError(t, err)
				w := newWorkdir(t)
				w.env = append(slices.Clone(shared.env), "NEXMARK="+w.path("inbox"))
				args := shared.to(q.Name, "--state state -c", pipeline)
				deliverAmidKills(w, events, rand.New(rand.NewPCG(uint64(i), 1)), append([]string{"run", "--settle", "0", "--roll-interval", "0"}, args...))
				w.run(append([]string{"replay"}, args...)...) // which ends the last windows

				w.write("out/part-0.jsonl", strings.Join(shared.engines[0].Rows(shared.table(q.Name)), "\n")+"\n")
				q.Key = "" // every row counts, not only the last of its key
				_, err = q.Check(duckdb, events, w.path("out"))
				expect.NoError(t, err)
			})
		}
	}, deltaDir, icebergDir)
}
