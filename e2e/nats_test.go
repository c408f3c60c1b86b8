package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/testutil/natstest"
)

const (
	duplicateWindow = time.Second
	natsOutage      = 3 * duplicateWindow
)

// A natsFeed is files dropped into inbox/, on their way to the subject out, to
// which another producer publishes as well.
type natsFeed struct {
	*workdir
	url  string
	want []string
}

func newNATSFeed(t *testing.T, url string, replicas int, atomic bool) *natsFeed {
	natstest.CreateStream(t, url, jetstream.StreamConfig{
		Name: "OUT", Subjects: []string{"out"}, Replicas: replicas, AllowAtomicPublish: atomic, Duplicates: duplicateWindow,
	})
	other := natstest.Connect(t, url).Conn()
	var producing sync.WaitGroup
	producing.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			_ = other.Publish("out", []byte("foreign"))
		}
	})
	t.Cleanup(producing.Wait)
	return &natsFeed{workdir: newWorkdir(t), url: url}
}

// dropMidway adds a file, and returns when part of it has been published.
func (f *natsFeed) dropMidway() {
	const size = 12_000
	before := len(f.want)
	for i := range size {
		f.want = append(f.want, fmt.Sprint("record ", (before+i)/2)) // in identical pairs
	}
	f.write(fmt.Sprintf("inbox/%06d.txt", before), strings.Join(f.want[before:], "\n")+"\n")
	natstest.Await(f.t, f.url, "out", before+size/3)
}

// delivered returns the records in the stream, once there are enough.
func (f *natsFeed) delivered(daemon *process) []string {
	read := func() []string {
		return slices.DeleteFunc(natstest.Bodies(f.t, f.url, "out"), func(body string) bool { return body == "foreign" })
	}
	daemon.await("every record", func() bool { return len(read()) >= len(f.want) })
	daemon.stop()
	return read()
}

func TestNATSGetsEveryRecordOnceThroughOutages(t *testing.T) {
	t.Parallel()
	// The cases mostly wait, so they all run at once, whatever -parallel says.
	var all sync.WaitGroup
	defer all.Wait()
	for kind, atomic := range map[string]bool{"atomic batches": true, "plain": false} {
		all.Go(func() { t.Run("one server, "+kind, func(t *testing.T) { testOneNATSServer(t, atomic) }) })
		all.Go(func() { t.Run("cluster, "+kind, func(t *testing.T) { testNATSCluster(t, atomic) }) })
	}
}

func testOneNATSServer(t *testing.T, atomic bool) {
	server := natstest.Spawn(t)
	proxy, feed := natstest.NewProxy(t, server.URL), newNATSFeed(t, server.URL, 1, atomic)
	args := []string{"run", "inbox", "-o", proxy.URL + "/out"}
	daemon := feed.start(args...)
	for _, fault := range []struct{ begin, end func() }{
		{func() { daemon.kill() }, func() { daemon = feed.start(args...) }},
		{server.Kill, server.Restart},
		{proxy.Cut, proxy.Mend},
	} {
		feed.dropMidway()
		fault.begin()
		time.Sleep(natsOutage)
		fault.end()
	}
	// One connection to one server keeps the order even without atomic batches.
	equalLines(t, "the stream", feed.delivered(daemon), feed.want)
	daemon.logs("waiting for NATS")
}

func testNATSCluster(t *testing.T, atomic bool) {
	cluster := natstest.SpawnCluster(t)
	feed := newNATSFeed(t, cluster.URL, 3, atomic)
	args := []string{"run", "inbox", "-o", cluster.URL + "/out"}
	daemon := feed.start(args...)
	feed.dropMidway()
	daemon.kill()
	time.Sleep(natsOutage)
	daemon = feed.start(args...)

	leader := cluster.Leader("OUT")
	feed.dropMidway()
	leader.Kill()
	time.Sleep(natsOutage)
	leader.Restart()

	got := feed.delivered(daemon)
	if !atomic {
		slices.Sort(got)
		slices.Sort(feed.want)
	}
	equalLines(t, "the stream", got, feed.want)
}

func TestEmbeddedNATSSurvivesAKill(t *testing.T) {
	t.Parallel()
	address := natstest.FreeAddress(t)
	feed := &natsFeed{workdir: newWorkdir(t), url: "nats://" + address}
	args := []string{"run", "inbox", "-o", feed.url + "/out", "--serve-nats", address}
	daemon := feed.start(args...)
	for range 3 {
		daemon.logs("watching")
		feed.dropMidway()
		daemon.kill()
		daemon = feed.start(args...)
	}
	daemon.logs("watching")
	natstest.Await(t, feed.url, "out", len(feed.want))
	sub := feed.run("sub", feed.url+"/out", "--count", fmt.Sprint(len(feed.want)))
	equalLines(t, "what sub prints", sub.stdout.lines(), feed.want)
	equalLines(t, "the stream", natstest.Bodies(t, feed.url, "out"), feed.want)
}

func TestPipelinesChainThroughNATS(t *testing.T) {
	t.Parallel()
	url, w := natstest.Start(t).URL, newWorkdir(t)
	w.write("a.csv", "id,status\n1,NEW\n2,on hold\n3,NEW\n")
	w.run("replay", "a.csv", "-o", url+"/orders.{status}")
	var got []string
	for _, message := range natstest.Messages(t, url, "orders.*") {
		got = append(got, fmt.Sprintf("%s %s:%s %s", message.Subject(),
			message.Headers().Get("Streamer-File"), message.Headers().Get("Streamer-Line"), message.Data()))
	}
	equalLines(t, "the stream", got, []string{
		`orders.NEW a.csv:2 {"id":"1","status":"NEW"}`,
		`orders.on%20hold a.csv:3 {"id":"2","status":"on hold"}`,
		`orders.NEW a.csv:4 {"id":"3","status":"NEW"}`,
	})

	next := []string{"replay", url + "/orders.NEW", "--format", "jsonl", "--select", "id", "--state", url + "/next", "-o", "out/"}
	w.run(next...)
	w.write("b.csv", "id,status\n4,NEW\n5,NEW\n")
	w.run("replay", "b.csv", "-o", url+"/orders.{status}", "--pack", "10")
	w.run(next...)
	equalLines(t, "the second pipeline's output", w.lines("out/part-*"), []string{`{"id":"1"}`, `{"id":"3"}`, `{"id":"4"}`, `{"id":"5"}`})
}

func TestBareCSVMessagesAreNotTakenForHeaders(t *testing.T) {
	t.Parallel()
	url, w := natstest.Start(t).URL, newWorkdir(t)
	w.write("a.csv", "id,status\n1,NEW\n2,OLD\n")
	w.run("replay", "a.csv", "-o", url+"/rows", "--output-format", "csv")
	failed := w.start("replay", url+"/rows", "--format", "csv")
	failed.exits(1)
	failed.logs("--columns")
	equalLines(t, "the rows", w.run("replay", url+"/rows", "--format", "csv", "--columns", "id,status").stdout.lines(), w.lines("a.csv"))
}

func TestShortRowInAMessageIsNotTakenForACutOffFile(t *testing.T) {
	t.Parallel()
	url, w := natstest.Start(t).URL, newWorkdir(t)
	w.write("a.txt", "1,2\n")
	w.run("replay", "a.txt", "--format", "lines", "-o", url+"/rows")
	rows := w.run("replay", url+"/rows", "--format", "csv", "--columns", "a,b,c", "--output-format", "jsonl").stdout.lines()
	equalLines(t, "the rows", rows, []string{`{"a":"1","b":"2","c":null}`})
}

func TestFailedReplayPublishesNothing(t *testing.T) {
	t.Parallel()
	url, w := natstest.Start(t, "max_payload: 4096").URL, newWorkdir(t)
	w.write("a.txt", strings.Repeat("fine\n", 5000)+strings.Repeat("x", 5000)+"\nlast\n")
	failed := w.start("replay", "a.txt", "-o", url+"/out")
	failed.exits(1)
	failed.logs("a.txt:5001")
	equalLines(t, "the stream", natstest.Bodies(t, url, "out"), nil)

	w.run("replay", "a.txt", "-o", url+"/out", "--rejects", url+"/rejects")
	rejects := natstest.Bodies(t, url, "rejects")
	if n := len(natstest.Bodies(t, url, "out")); n != 5001 || len(rejects) != 1 || !strings.Contains(rejects[0], `"line":5001`) {
		t.Errorf("published %d records and the rejects %.200q", n, rejects)
	}
}
