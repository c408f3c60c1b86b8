//go:build unix

package e2e

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/nats/natsstore"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

const stateSubjects = "$KV.streamer-state-orders.>"

func TestClusterStagesOutputInItsStore(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"csv", "parquet", "delta"} {
		f := newFleet(t, natstest.Start(t).URL)
		f.write("in/a.csv", f.nextOrders(200_000))
		conn := natstest.Connect(t, f.url).Conn()
		blobs, err := conn.SubscribeSync("$KV.streamer-state-orders.state.*.blob.>")
		expect.NoError(t, errors.Join(err, conn.Flush()))
		out := f.bucket + "/out/"
		f.args = []string{"replay", "in", "-o", out, "--output-format", format}
		killed := f.setTrap(s3test.PutObject, map[bool]string{false: "out/part-", true: "_delta_log/"}[format == "delta"], 0, syscall.SIGKILL)
		f.join()
		<-f.awaitTrapped(killed).ended
		f.join().exits(0)
		totals := []string{"--agg", "n = count(), ids = count_distinct(id), units = sum(qty)", "--output-format", "csv"}
		equalLines(t, format, f.run(append([]string{"replay", out}, totals...)...).stdout.lines(), f.run(append([]string{"replay", "in"}, totals...)...).stdout.lines())
		equalLines(t, "what stays staged", slices.DeleteFunc(f.s3.Keys(out), func(key string) bool { return !strings.Contains(key, "staged") }), nil)
		expect.NoError(t, conn.Flush())
		if count, _, _ := blobs.Pending(); count > 0 {
			t.Errorf("%d pieces of %s have passed through JetStream", count, format)
		}
	}
}

// A worker holds all values of a partition's state in memory, but not its blobs.
func TestClusterJoinKeepsItsRecordsOutOfMemory(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	f.write("in/a.csv", f.nextOrders(20_000))
	f.orders = 0
	f.write("other/a.csv", f.nextOrders(20_000))
	join := []string{"replay", "in", "--join", "other", "--on", "id", "--as", "same", "--output-format", "jsonl"}
	f.args = slices.Concat(join, littleMemory, []string{"-o", "out/", "--partitions", "2"})
	f.join().exits(0)
	equalLines(t, "the pairs", sorted(f.lines("out/part-*")), sorted(f.run(join...).stdout.lines()))

	const firstPartition = 9_000_000
	store, err := natsstore.Open(t.Context(), f.url+"/streamer-state-orders", natsstore.Options{Lane: firstPartition, ReadOnly: true})
	expect.NoError(t, err)
	defer store.Close()
	size := 0
	expect.NoError(t, store.Scan(t.Context(), "stage/join", func(key string, value []byte) error {
		if strings.HasPrefix(key, "entries") {
			size += len(value)
		}
		return nil
	}))
	if size == 0 || size > 100<<10 {
		t.Errorf("the values of a partition have %d bytes of records", size)
	}
}

func TestClusterWorksWhileTheFirstListingGoesOn(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	const objects = 2100
	for i := range objects {
		f.s3.Put(fmt.Sprintf("%s/in/%04d.csv", f.bucket, i), f.nextOrders(1))
	}
	reading := make(chan struct{})
	begun := sync.OnceFunc(func() { close(reading) })
	var pages atomic.Int64
	f.s3.Inject(func(r s3test.Request) s3test.Fault {
		switch {
		case r.Operation == s3test.GetObject:
			begun()
		case r.Operation == s3test.ListObjects && r.URL.Query().Has("continuation-token") && pages.Add(1) > 1:
			select { // the third page comes only once an object is being read
			case <-reading:
			case <-r.Context().Done():
			}
		}
		return s3test.Fault{}
	})
	f.args = []string{"replay", f.bucket + "/in/", "-o", "out/", "--agg", "n = count(), ids = count_distinct(id)"}
	f.join().exits(0)
	equalLines(t, "the output", f.lines("out/part-*"), []string{"n,ids", fmt.Sprint(objects, ",", objects)})
	expect.Equal(t, pages.Load() > 1, true)
}

// keptCluster is the state of a replay of format 1 whose worker was killed. One item was done, with its
// output held in JetStream, and one was out. Every later version must resume from it, so never replace it.
const keptCluster = "../testdata/clusters/1.json.gz"

var writeCluster = flag.String("write-cluster", "", "create the kept cluster state with this binary")

// A clusterState is what a cluster has in JetStream, and the empty objects that claim its output.
type clusterState struct {
	Messages []natsgo.Msg
	Claims   []string
}

func TestClusterResumesAStateOfFormat1(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	for i := range 260 { // the last few make an item of their own
		f.s3.Put(fmt.Sprintf("%s/in/%03d.csv", f.bucket, i), f.nextOrders(30))
	}
	source := []string{"replay", f.bucket + "/in/"}
	f.args = slices.Concat(source, []string{"-o", f.bucket + "/out/"})
	if *writeCluster != "" {
		f.writeKeptCluster()
		return
	}
	file, err := os.Open(keptCluster)
	expect.NoError(t, err)
	defer file.Close()
	content, err := gzip.NewReader(file)
	expect.NoError(t, err)
	var kept clusterState
	expect.NoError(t, json.NewDecoder(content).Decode(&kept))
	js := natstest.Connect(t, f.url)
	_, err = js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "streamer-state-orders"})
	expect.NoError(t, err)
	for i := range kept.Messages {
		_, err := js.PublishMsg(t.Context(), &kept.Messages[i])
		expect.NoError(t, err)
	}
	for _, claim := range kept.Claims {
		f.s3.Put(f.bucket+"/out/"+claim, "")
	}

	worker := f.join()
	worker.exits(0)
	worker.logs("7 files, 210 records in")
	equalLines(t, "the output", withoutHeaders(f.s3.Lines(f.bucket+"/out/")), withoutHeaders(f.run(source...).stdout.lines()))
	equalLines(t, "the blobs that are left", natstest.Bodies(t, f.url, "$KV.streamer-state-orders.state.*.blob.>"), nil)
}

func (f *fleet) writeKeptCluster() {
	t := f.t
	killed := f.setTrap(s3test.GetObject, "in/253.csv", 0, syscall.SIGKILL)
	f.env = append(f.env, "AWS_SESSION_TOKEN=worker-0")
	f.mu.Lock()
	f.workers = append(f.workers, f.startProgram(*writeCluster, slices.Concat(f.args, f.named())...))
	f.mu.Unlock()
	<-f.awaitTrapped(killed).ended
	kept := clusterState{Claims: f.s3.Keys(f.bucket + "/out/")}
	for _, m := range natstest.Messages(t, f.url, stateSubjects) {
		header := natsgo.Header{}
		for name, values := range m.Headers() {
			if !strings.HasPrefix(name, "Nats-") { // those were conditions of the write
				header[name] = values
			}
		}
		kept.Messages = append(kept.Messages, natsgo.Msg{Subject: m.Subject(), Header: header, Data: m.Data()})
	}
	file, err := os.OpenFile(keptCluster, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	expect.NoError(t, err)
	packed := gzip.NewWriter(file)
	expect.NoError(t, errors.Join(json.NewEncoder(packed).Encode(kept), packed.Close(), file.Close()))
}
