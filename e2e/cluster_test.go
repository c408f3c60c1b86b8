//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

func clusterExample(t *testing.T, name string) string {
	path, err := filepath.Abs("../examples/cluster/" + name + ".yaml")
	expect.NoError(t, err)
	return path
}

var wantedOrders = []string{"--where", `status != "CANCELED"`}

func TestClusterIsExactlyOnceThroughKillsFreezesAndALostServer(t *testing.T) {
	t.Parallel()
	servers := natstest.SpawnCluster(t)
	f := newFleet(t, servers.URL)
	inputs := []string{"inbox", f.bucket + "/in/"}
	f.args = slices.Concat([]string{"run", "-c", clusterExample(t, "workers"), "--poll", "200ms"}, inputs,
		[]string{"-o", "out/", "-o", f.bucket + "/out/", "-o", f.url + "/orders.{status}"})
	batch := 0
	deliver := func() {
		batch++
		for i := range 6 {
			f.write(fmt.Sprintf("inbox/%d-%d.csv", batch, i), f.nextOrders(150))
			f.s3.Put(fmt.Sprintf("%s/in/%d-%d.csv", f.bucket, batch, i), f.nextOrders(150))
		}
	}
	delivered := func() bool { return len(withoutHeaders(f.s3.Lines(f.bucket+"/out/"))) >= f.orders*2/3 }

	// One worker dies with some files of its item in a checkpoint, and one freezes in the middle of a commit.
	deliver()
	killed := f.setTrap(s3test.GetObject, "in/1-5.csv", 2500*time.Millisecond, syscall.SIGKILL)
	for range 3 {
		f.join()
	}
	<-f.awaitTrapped(killed).ended
	f.join()
	stopped := f.setTrap(s3test.PutObject, "out/part-", 0, syscall.SIGSTOP)
	deliver()
	frozen := f.awaitTrapped(stopped)
	totals := f.start("run", "-c", clusterExample(t, "totals"), f.url+"/orders.COMPLETE", "-o", "totals/", "--output-format", "csv", "--roll-interval", "0")

	deliver()
	lost := servers.Leader("KV_streamer-state-orders")
	lost.Kill()
	deliver()
	f.await("the takeovers", func() bool {
		return delivered() && slices.ContainsFunc(f.workers, func(p *process) bool {
			return p != frozen && strings.Contains(p.stderr.String(), "taking over")
		})
	})
	f.await("the frozen worker's item", func() bool { s := f.status(); return s.Cluster.Backlog.Files == 0 && len(s.Cluster.Workers) == 2 })
	lost.Restart()
	expect.NoError(t, frozen.cmd.Process.Signal(syscall.SIGCONT))
	deliver()
	f.leader().kill()
	f.join()
	deliver()
	f.await("every order", func() bool {
		s := f.status()
		return s.Counts["done"] == 12*batch && s.Cluster.Backlog.Files == 0 && delivered()
	})

	filter := slices.Concat([]string{"replay"}, inputs, wantedOrders)
	want := withoutHeaders(f.run(filter...).stdout.lines())
	f.await("every part", func() bool { return len(withoutHeaders(f.lines("out/part-*"))) >= len(want) })
	natstest.Await(t, f.url, "orders.*", len(want))
	for _, p := range f.running() {
		p.stop()
	}
	equalLines(t, "the directory", withoutHeaders(f.lines("out/part-*")), want)
	equalLines(t, "the bucket", withoutHeaders(f.s3.Lines(f.bucket+"/out/")), want)
	equalLines(t, "the stream", ordersInFileOrder(t, natstest.Bodies(t, f.url, "orders.*"), 150), want)

	aggregate := []string{"--where", `status == "COMPLETE"`, "--group-by", "item", "--agg", "orders = count(), units = sum(qty)", "--output-format", "csv"}
	wantTotals := lastOfEachShop(f.run(slices.Concat(filter, aggregate)...).stdout.lines())
	totals.await("the totals", func() bool { return slices.Equal(lastOfEachShop(f.lines("totals/part-*")), wantTotals) })
	totals.stop()
	equalLines(t, "the totals", lastOfEachShop(f.lines("totals/part-*")), wantTotals)
}

// ordersInFileOrder checks that each file's messages kept their order, and returns them as sorted rows.
func ordersInFileOrder(t *testing.T, messages []string, perFile int64) (rows []string) {
	last := map[int64]int64{}
	for _, message := range messages {
		var order struct {
			ID, Qty      json.Number
			Status, Item string
		}
		expect.NoError(t, json.Unmarshal([]byte(message), &order))
		id, err := order.ID.Int64()
		file := (id - 1) / perFile
		if err != nil || id <= last[file] {
			t.Fatalf("order %s follows %d", order.ID, last[file])
		}
		last[file] = id
		rows = append(rows, fmt.Sprintf("%s,%s,%s,%s", order.ID, order.Status, order.Item, order.Qty))
	}
	return withoutHeaders(rows)
}

func TestClusterFailsAFileThatKillsEveryWorker(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	f.args = []string{"run", f.bucket + "/in/", "-o", "out/"}
	deadly, harmless := f.nextOrders(10), f.nextOrders(10)
	f.s3.Put(f.bucket+"/in/a-deadly.csv", deadly)
	f.s3.Put(f.bucket+"/in/b-harmless.csv", harmless)
	var traps []<-chan *process
	for range 4 {
		traps = append(traps, f.setTrap(s3test.GetObject, "deadly", 0, syscall.SIGKILL))
	}
	f.join()
	for _, caught := range traps {
		<-f.awaitTrapped(caught).ended
		f.join()
	}
	f.await("the verdict", func() bool { s := f.status(); return s.Counts["failed"] == 1 && s.Counts["done"] == 1 })
	if failed := f.status().Files[0]; failed.Status != "failed" || !strings.Contains(failed.Cause, "died") {
		t.Errorf("the receipt is %+v", failed)
	}
	natstest.Await(t, f.url, "streamer-rejects.orders", 1)
	f.await("the other file", func() bool { return len(f.lines("out/part-*")) > 0 })
	equalLines(t, "the output", withoutHeaders(f.lines("out/part-*")), withoutHeaders(splitLines(harmless)))

	f.run(append([]string{"redo", "--failed"}, f.named()...)...).logs("reads 1 file again")
	f.await("the file's records", func() bool { return len(withoutHeaders(f.lines("out/part-*"))) >= 20 })
	equalLines(t, "the output", withoutHeaders(f.lines("out/part-*")), withoutHeaders(splitLines(deadly+harmless)))
}

func TestClusterReplayAppearsOnlyWhenAllIsDone(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	source := slices.Concat([]string{"replay", f.bucket + "/in/"}, wantedOrders)
	f.args = slices.Concat(source, []string{"-o", "out/", "-o", f.bucket + "/out/"})
	for i := range 260 { // the last few make an item of their own
		f.s3.Put(fmt.Sprintf("%s/in/%03d.csv", f.bucket, i), f.nextOrders(3))
	}
	f.s3.Put(f.bucket+"/in/large.csv", f.nextOrders(900_000)) // for an upload in several pieces

	stopped := f.setTrap(s3test.GetObject, "in/258.csv", 0, syscall.SIGSTOP)
	f.join()
	frozen := f.awaitTrapped(stopped)
	// After a second loss, the item's files are read one by one, and their lane holds a part for each.
	killed := f.setTrap(s3test.GetObject, "in/258.csv", 0, syscall.SIGKILL)
	f.join()
	<-f.awaitTrapped(killed).ended
	if s := f.status(); s.Counts["done"] == 0 || s.Cluster.Backlog.Files == 0 {
		t.Fatalf("midway, the status is %+v, %+v", s.Counts, s.Cluster)
	}
	equalLines(t, "the directory, midway", f.lines("out/[^.]*"), nil)
	equalLines(t, "the bucket, midway", f.s3.Parts(f.bucket+"/out/"), nil)

	// One dies while it shows the output, and the last completes that.
	killed = f.setTrap(s3test.PutObject, "out/part-", 0, syscall.SIGKILL)
	f.join()
	<-f.awaitTrapped(killed).ended
	equalLines(t, "the marker, midway", f.lines("out/_SUCCESS"), nil)
	f.join().exits(0)
	expect.NoError(t, frozen.cmd.Process.Signal(syscall.SIGCONT))
	frozen.exits(0)
	late := f.join()
	late.exits(0)
	late.logs("nothing is left to do")

	want := withoutHeaders(f.run(source...).stdout.lines())
	equalLines(t, "the directory", withoutHeaders(f.lines("out/part-*")), want)
	equalLines(t, "the bucket", withoutHeaders(f.s3.Lines(f.bucket+"/out/")), want)
	// An input takes only the parts that _SUCCESS lists.
	for _, output := range []string{"out", f.bucket + "/out/"} {
		equalLines(t, "what is listed", withoutHeaders(f.run("replay", output, "--ready", "success").stdout.lines()), want)
	}
	equalLines(t, "unfinished uploads", f.s3.Uploads(f.bucket), nil)
}

func TestClusterFollowsGrowingRotatedAndRenamedFiles(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	f.args = []string{"run", "logs", "-o", "out/", "--settle", "200ms"}
	var want []string
	expectLines := func(lines ...string) {
		t.Helper()
		want = slices.Sorted(slices.Values(append(want, lines...)))
		f.await(fmt.Sprint(lines), func() bool { return len(f.lines("out/part-*")) >= len(want) })
		equalLines(t, "the output", withoutHeaders(f.lines("out/part-*")), want)
	}
	expect.NoError(t, os.Mkdir(f.path("logs"), 0o777))
	log, err := os.Create(f.path("logs/app.log"))
	expect.NoError(t, err)
	write := func(text string) {
		_, err := log.WriteString(text)
		expect.NoError(t, err)
	}
	write("one\ntw")
	first := f.join()
	expectLines("one")
	f.join()
	write("o\nthree\n")
	expectLines("two", "three")

	// A rotation by renaming, which the next leader sees.
	first.stop()
	write("four\n")
	expect.NoError(t, log.Close())
	expect.NoError(t, os.Rename(f.path("logs/app.log"), f.path("logs/app.log.1")))
	f.write("logs/app.log", "five\n")
	expectLines("four", "five")

	f.write("logs/app.log-20240507", "five\nsix\n")
	expect.NoError(t, os.Truncate(f.path("logs/app.log"), 0))
	expectLines("six")

	expect.NoError(t, os.Rename(f.path("logs/app.log.1"), f.path("logs/another-name")))
	f.write("logs/last", "no line end")
	expectLines("no line end")
	f.await("rest", func() bool { s := f.status(); return s.Cluster.Backlog.Files == 0 && s.Counts["waiting"] == 0 })
	expectLines()
}

func TestClusterRemovesFilesOnceCommitted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	f.args = []string{"run", f.bucket + "/in/", "-o", "out/", "--after", "delete", "--after-delay", "1s", "--poll", "100ms"}
	f.join()
	for range 2 {
		f.s3.Put(f.bucket+"/in/a.log", "the same\n")
		f.await("the removal", func() bool { return len(f.s3.Keys(f.bucket+"/in/")) == 0 })
	}
	equalLines(t, "the output", f.lines("out/part-*"), []string{"the same", "the same"})
}

func TestClusterWorkerCountsEachStageOverItsJobs(t *testing.T) {
	t.Parallel()
	f, address := newFleet(t, natstest.Start(t).URL), natstest.FreeAddress(t)
	f.args = slices.Concat([]string{"run", "in", "-o", f.url + "/orders", "--http", address}, wantedOrders)
	worker, page := f.join(), "http://"+address+"/metrics"
	metric := func(name, stage string, value int) string {
		return fmt.Sprintf("streamer_%s{pipeline=\"orders\",stage=%q} %d\n", name, stage, value)
	}
	var metrics string
	for job := range 3 {
		if job > 0 {
			f.write(fmt.Sprintf("in/%d.csv", job), f.nextOrders(3))
		}
		metrics = worker.serves(page, metric("stage_records_total", "nats-out:orders", 2*job))
	}
	worker.serves(page, `streamer_records_in_total{pipeline="orders"} 6`+"\n")
	worker.serves(page, metric("stage_records_total", "where", 4))
	worker.serves(page, metric("stage_up", "nats-out:orders", 1))
	if idle := metric("output_blocked_seconds_total", "nats-out:orders", 0); strings.Contains(metrics, idle) || !strings.Contains(metrics, strings.TrimSuffix(idle, "0\n")) {
		t.Errorf("the output has taken no time:\n%s", metrics)
	}
}

func TestClusterRefusals(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	f.write("in/a.csv", "id,n\n1,2\n")
	refused := func(text string, args ...string) {
		t.Helper()
		p := f.start(slices.Concat(args, f.named())...)
		p.exits(2)
		p.logs(text)
	}
	refused("in two files", "run", "in", "-o", "out/", "--parse", "cri")
	refused("join NATS", "run", "in", "-o", "out/", "--join", f.url+"/other", "--join-format", "jsonl", "--on", "id", "--as", "other")
	refused("from 1 to 1000", "run", "in", "-o", "out/", "--partitions", "1001")
	refused("standard output", "run", "in")
	refused("one file", "replay", "in", "-o", "out.csv")
	refused("leave out --state", "run", "in", "-o", "out/", "--state", "state")
	refused("shares files", "run", "-", "-o", "out/")

	f.args = []string{"run", "in", "-o", "out/", "--since", "1d"}
	first := f.join()
	first.logs("caught up")
	other := slices.Concat(f.args, []string{"--where", "n > 2"})
	refused("a different pipeline", other...)
	refused("needs all workers stopped", append(other, "--redefine")...)
	first.stop()
	f.args = []string{"run", f.path("in"), "-o", "./out/", "--since", "1d"}
	f.join().stop()

	f.args = slices.Concat(other, []string{"--redefine"})
	f.write("in/b.csv", "id,n\n2,2\n3,3\n")
	second := f.join()
	second.logs("caught up")
	equalLines(t, "the output", withoutHeaders(f.lines("out/part-*")), []string{"1,2", "3,3"})
	second.stop()

	stateless := f.args
	f.args = slices.Concat(stateless, []string{"--distinct", "id"})
	f.join().stop()
	for _, change := range [][]string{nil, {"--distinct", "n"}, {"--distinct", "id", "--partitions", "2"}} {
		refused("cannot change how the state is divided", slices.Concat(stateless, change)...)
	}
}

func TestClusterReplayStopsAtABadRecord(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	f.write("in/a.jsonl", "{\"n\":1}\n{broken\n{\"n\":2}\n")
	f.args = []string{"replay", "in", "-o", "out/"}
	for _, p := range []*process{f.join(), f.join()} {
		p.exits(1)
		p.logs("a.jsonl:2")
	}
	equalLines(t, "the output", f.lines("out/[^.]*"), nil)
	f.args = append(f.args, "--rejects", "bad/", "--redefine")
	f.join().exits(0)
	equalLines(t, "the output", f.lines("out/part-*"), []string{`{"n":1}`, `{"n":2}`})
	if bad := f.lines("bad/part-*"); len(bad) != 1 {
		t.Errorf("the rejects are %q", bad)
	}
}

func TestClusterAgreesOnParquetTypes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	const files = 1030 // the last few make an item of their own, which has no decimal places
	f.write("in/0000.jsonl", `{"price":3.0}`)
	for i := 1; i < files; i++ {
		f.write(fmt.Sprintf("in/%04d.jsonl", i), `{"price":3}`)
	}
	f.args = []string{"replay", "in", "-o", "out/", "--output-format", "parquet"}
	f.join().exits(0)
	if parts := f.countParts("out"); parts < 2 {
		t.Fatalf("%d parts, so no two lanes chose types", parts)
	}
	prices := f.run("replay", "out", "--output-format", "lines").stdout.lines()
	if spellings := slices.Compact(slices.Clone(prices)); len(prices) != files || len(spellings) != 1 {
		t.Errorf("%d prices, spelled %q", len(prices), spellings)
	}
}
