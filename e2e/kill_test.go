package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

var completeOrders = []string{
	"--format", "csv", "--columns", "id,date,customer,status", "--where", `status == "COMPLETE"`, "--select", "id, customer",
}

// rows returns the records in a directory of CSV parts of completeOrders.
func (w *workdir) rows(dir string) []string {
	return slices.DeleteFunc(w.lines(dir+"/part-*"), func(line string) bool { return line == "id,customer" })
}

func (w *workdir) countParts(dir string) int {
	parts, err := filepath.Glob(w.path(dir + "/part-*"))
	expect.NoError(w.t, err)
	return len(parts)
}

func TestReplayCommitsTheCompleteOrders(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	replay := w.run(append([]string{"replay", sharedData(t, "retail_db/orders_permissions"), "-o", "out/"}, completeOrders...)...)
	replay.logs("68,883 records in: 22,899 out + 45,984 filtered + 0 rejected")
	if rows := w.rows("out"); len(rows) != 22_899 || rows[0] != "3,12111" {
		t.Fatalf("%d rows, starting with %q", len(rows), rows[:1])
	}
	_, err := os.Stat(w.path("out/_SUCCESS"))
	expect.NoError(t, err)
}

func TestRunIsExactlyOnceThroughKills(t *testing.T) {
	t.Parallel()
	t.Run("public orders, and a server that stays up", func(t *testing.T) {
		t.Parallel()
		source := &workdir{t: t, dir: sharedData(t, "retail_db/orders_permissions")}
		url := natstest.Start(t).URL + "/orders"
		w := newWorkdir(t)
		subscriber := w.start("sub", url)
		_, want := killWhileCopying(w, source.lines("part*"), 50, "-o", url)
		subscriber.await("every message", func() bool { return strings.Count(subscriber.stdout.String(), "\n") >= len(want) })
		equalLines(t, "what the subscriber got", rowsOf(t, subscriber.stdout.lines()), want)
		equalLines(t, "what the stream holds", rowsOf(t, natstest.Bodies(t, strings.TrimSuffix(url, "/orders"), "orders")), want)
	})
	t.Run("made-up orders, and a server that is killed too", func(t *testing.T) {
		t.Parallel()
		var orders []string
		for id := range 6000 {
			orders = append(orders, fmt.Sprintf("%d,2024-05-07,%d,%s", id, id%97, []string{"COMPLETE", "PENDING"}[id%3%2]))
		}
		w, address := newWorkdir(t), natstest.FreeAddress(t)
		args, want := killWhileCopying(w, orders, 15, "-o", "nats://"+address+"/orders", "--serve-nats", address)
		w.start(args...).logs("caught up") // "watching" comes before the last commit is recovered
		equalLines(t, "what the stream holds", rowsOf(t, natstest.Bodies(t, "nats://"+address, "orders")), want)
	})
}

// killWhileCopying copies orders into a watched directory, in pieces that end in
// mid-line, and kills the daemon at random moments. It checks the directory that
// the daemon writes, and returns the daemon's arguments and replay's rows, sorted.
func killWhileCopying(w *workdir, orders []string, kills int, outputs ...string) (args, want []string) {
	t, random := w.t, rand.New(rand.NewPCG(1, 2))
	args = slices.Concat([]string{"run", "inbox", "-o", "out/", "--roll-interval", "50ms"}, completeOrders, outputs)
	expect.NoError(t, os.Mkdir(w.path("inbox"), 0o777))
	pause := func(most time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(most)))) }
	for i := range kills {
		content := strings.Join(orders[i*len(orders)/kills:(i+1)*len(orders)/kills], "\n") + "\n"
		file, err := os.Create(filepath.Join(w.path("inbox"), fmt.Sprintf("orders-%02d.csv", i)))
		expect.NoError(t, err)
		daemon, parts := w.start(args...), w.countParts("out")
		for n, piece := range slices.Collect(slices.Chunk([]byte(content), len(content)/4+1)) {
			_, err = file.Write(piece)
			expect.NoError(t, err)
			// Two kills in three wait for progress, so that they meet work on any machine.
			// The others hit the start, and the recovery from the kill before.
			if n == 0 && i%3 != 0 {
				daemon.await("a new part", func() bool { return w.countParts("out") > parts })
			}
			pause(20 * time.Millisecond)
		}
		expect.NoError(t, file.Close())
		pause(20 * time.Millisecond)
		daemon.kill()
	}
	before := len(w.rows("out"))
	w.run(append([]string{"replay", "inbox", "-o", "replayed/"}, completeOrders...)...)
	want = slices.Sorted(slices.Values(w.rows("replayed")))
	t.Logf("%d of %d rows were committed by the runs that were killed", before, len(want))

	daemon := w.start(args...)
	daemon.await("every row", func() bool { return len(w.rows("out")) >= len(want) })
	daemon.stop()
	equalLines(t, "the directory", slices.Sorted(slices.Values(w.rows("out"))), want)
	return args, want
}

// rowsOf returns messages as sorted CSV rows.
func rowsOf(t *testing.T, messages []string) (rows []string) {
	for _, message := range messages {
		var order struct{ ID, Customer string }
		expect.NoError(t, json.Unmarshal([]byte(message), &order))
		rows = append(rows, order.ID+","+order.Customer)
	}
	slices.Sort(rows)
	return rows
}
