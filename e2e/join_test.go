package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// A timedRow is an order or a payment, some minutes after midnight.
type timedRow struct{ id, key, minute int }

// timedRowsFile returns rows as CSV, with its columns in one of two orders, or as JSON Lines.
func timedRowsFile(rows []timedRow, style int) (extension, content string) {
	extension = []string{".csv", ".csv", ".jsonl"}[style]
	lines := []string{[]string{"id,key,at\n", "at,key,id\n", ""}[style]}
	layout := []string{"%d,%d,%s\n", "%[3]s,%[2]d,%[1]d\n", `{"id":%d,"key":%d,"at":%q}` + "\n"}[style]
	for _, row := range rows {
		lines = append(lines, fmt.Sprintf(layout, row.id, row.key, time.Date(2024, 5, 7, 0, row.minute, 0, 0, time.UTC).Format(time.RFC3339)))
	}
	return extension, strings.Join(lines, "")
}

func TestOuterJoinsOfMixedFilesAgreeWithNestedLoopsThroughKills(t *testing.T) {
	t.Parallel()
	for seed, keep := range []string{"matched", "all", "unmatched"} {
		t.Run(keep, func(t *testing.T) {
			t.Parallel()
			w, random := newWorkdir(t), rand.New(rand.NewPCG(uint64(seed), 0))
			var sides [2][]timedRow
			var files [][2]string
			for side, folder := range []string{"orders", "payments"} {
				expect.NoError(t, os.Mkdir(w.path(folder), 0o777))
				for id := range 600 {
					sides[side] = append(sides[side], timedRow{id + 1, random.IntN(20), id + random.IntN(30)})
				}
				for rows := range slices.Chunk(sides[side], 100) {
					extension, content := timedRowsFile(rows, len(files)%3)
					files = append(files, [2]string{fmt.Sprint(folder, "/", len(files), extension), content})
				}
			}
			var want []string
			for _, order := range sides[0] {
				matched := false
				for _, payment := range sides[1] {
					if after := payment.minute - order.minute; payment.key == order.key && after >= -5 && after <= 15 {
						if matched = true; keep != "unmatched" {
							want = append(want, fmt.Sprint(order.id, " ", payment.id))
						}
					}
				}
				if !matched && keep != "matched" {
					want = append(want, fmt.Sprint(order.id, " "))
				}
			}
			slices.Sort(want)

			args := []string{
				"orders", "--join", "payments", "--as", "p", "--on", "key", "--time", "at", "--within", "-5m..15m", "--keep", keep, "--lateness", "1d",
				"--select", `line = string(id) + " " + string(p.id ?? "")`, "--output-format", "lines",
			}
			durable := slices.Concat(args, []string{"-o", "out/", "--state", "state", "--settle", "0"})
			random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
			for some := range slices.Chunk(files, 3) {
				daemon := w.start(append([]string{"run"}, durable...)...)
				daemon.logs("caught up")
				for _, file := range some {
					w.write(file[0], file[1])
					time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
				}
				daemon.kill()
			}
			w.run(append([]string{"replay"}, durable...)...)
			equalLines(t, "run", slices.Sorted(slices.Values(w.lines("out/part-*"))), want)
			equalLines(t, "replay", slices.Sorted(slices.Values(w.run(append([]string{"replay"}, args...)...).stdout.lines())), want)
		})
	}
}

func TestAJoinWritesUnmatchedRecordsWhileItsOtherSideIsASilentSubject(t *testing.T) {
	t.Parallel()
	w, url := newWorkdir(t), natstest.Start(t).URL+"/payments"
	_, payment := timedRowsFile([]timedRow{{7, 1, 1}}, 2)
	w.write("payment.jsonl", payment)
	w.run("replay", "payment.jsonl", "-o", url)
	_, orders := timedRowsFile([]timedRow{{1, 1, 0}, {2, 2, 0}, {3, 3, 120}}, 0)
	w.write("orders/a.csv", orders)
	daemon := w.start("run", "orders", "--settle", "0", "--join", url, "--join-format", "jsonl", "--as", "p", "--on", "key", "--time", "at", "--within", "1h",
		"--keep", "all", "--select", "id, payment = p.id")
	daemon.await("the first two orders", func() bool { return len(daemon.stdout.lines()) >= 3 })
	daemon.stop()
	equalLines(t, "the output", daemon.stdout.lines(), []string{"id,payment", "1,7", "2,"})
}

func TestAJoinWithManyMatchesKeepsTheOrderOfItsInput(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	var rows strings.Builder
	var want []string
	for n := range 300 {
		fmt.Fprintf(&rows, "%d,k\n", n)
		for m := range 300 {
			want = append(want, fmt.Sprint(n, ",", m))
		}
	}
	w.write("rows.csv", "n,key\n"+rows.String())
	got := w.run("replay", "rows.csv", "--join", "rows.csv", "--as", "other", "--on", "key", "--select", "n, other.n").stdout.lines()
	equalLines(t, "the pairs", got[1:], want)
}
