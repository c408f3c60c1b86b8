package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// salesFile returns the n-th of a series of files that overlap in time by half a minute.
func salesFile(random *rand.Rand, n, rows int) string {
	var text strings.Builder
	fmt.Fprintln(&text, "time,shop,customer,price")
	for range rows {
		moment := time.Date(2024, 5, 7, 0, n, random.IntN(90), 0, time.UTC)
		fmt.Fprintf(&text, "%s,s%d,c%d,%d.%02d\n", moment.Format(time.RFC3339), random.IntN(40), random.IntN(3000), random.IntN(100), random.IntN(100))
	}
	return text.String()
}

const everyAggregate = "n = count(), total = sum(price), thirds = sum(price / 3), mean = avg(price), low = min(price), latest = max(time), " +
	"opener = first(customer), closer = last(customer), customers = count_distinct(customer)"

var statefulSteps = map[string][]string{
	"aggregate": {"--group-by", "shop", "--agg", everyAggregate},
	"windows":   {"--group-by", "shop", "--agg", everyAggregate, "--window", "1m/20s", "--time", "time", "--lateness", "30s", "--idle", "1h", "--late", "reject"},
	"distinct":  {"--distinct", "customer, shop", "--limit", "15000"},
	"sort":      {"--sort", "-price, shop"},
}

func TestStatefulStepsSurviveKillsOfAReplay(t *testing.T) {
	for name, steps := range statefulSteps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, random := newWorkdir(t), rand.New(rand.NewPCG(1, 1))
			for n := range 8 {
				w.write(fmt.Sprintf("in/%02d.csv", n), salesFile(random, n, 5000))
			}
			replay := append([]string{"replay", "in", "--output-format", "jsonl"}, steps...)
			started := time.Now()
			want := w.run(replay...).stdout.lines()
			took := time.Since(started)

			replay = append(replay, "--state", "state", "-o", "out/")
			for range 8 {
				p := w.start(replay...)
				time.Sleep(time.Duration(random.Int64N(2 * int64(took))))
				p.kill()
			}
			w.run(replay...)
			equalLines(t, "the output", w.lines("out/part-*"), want)
		})
	}
}

func TestStatefulStepsSurviveKillsOfADaemon(t *testing.T) {
	for _, name := range []string{"aggregate", "windows", "distinct"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, random := newWorkdir(t), rand.New(rand.NewPCG(2, 2))
			pipeline := append([]string{"in", "--output-format", "jsonl"}, statefulSteps[name]...)
			durable := append(slices.Clone(pipeline), "--state", "state", "-o", "out/", "--roll-interval", "0")
			files := 0
			deliver := func() {
				w.write(fmt.Sprintf("in/%02d.csv", files), salesFile(random, files, 500))
				files++
			}
			deliver()
			for round := range 8 {
				parts := len(w.lines("out/part-*"))
				daemon := w.start(append([]string{"run"}, durable...)...)
				deliver()
				if round%2 == 0 {
					// So that some kills are sure to find saved state.
					daemon.await("a commit", func() bool { return len(w.lines("out/part-*")) > parts })
				}
				deliver()
				time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
				daemon.kill()
			}
			w.run(append([]string{"replay"}, durable...)...) // reads the rest, and closes the last windows

			got, want := w.lines("out/part-*"), w.run(append([]string{"replay"}, pipeline...)...).stdout.lines()
			if name == "aggregate" {
				got, want = lastOfEachShop(got), lastOfEachShop(want)
			}
			equalLines(t, "the output", got, want)
		})
	}
}

func lastOfEachShop(rows []string) []string {
	last := map[string]string{}
	for _, row := range rows {
		shop, _, _ := strings.Cut(row, ",")
		last[shop] = row
	}
	return slices.Sorted(maps.Values(last))
}
