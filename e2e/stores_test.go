//go:build unix

package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/storetest"
)

func TestRemoteStores(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *storetest.Server{
		"HDFS":  func(t *testing.T) *storetest.Server { return storetest.HDFS(t).Server },
		"SFTP":  func(t *testing.T) *storetest.Server { return storetest.OpenSSH(t).Server },
		"GCS":   func(t *testing.T) *storetest.Server { return storetest.StoppableGCS(t).Server },
		"Azure": func(t *testing.T) *storetest.Server { return storetest.Azure(t).Server },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			run := func(name string, test func(storeWorkdir)) {
				t.Run(name, func(t *testing.T) {
					w := storeWorkdir{workdir: newWorkdir(t), Server: server, at: server.URL + "/" + name}
					w.env = append(w.env, server.Env...)
					test(w)
				})
			}
			run("replay", storeWorkdir.replayWithEverythingInTheStore)
			run("table", storeWorkdir.table)
			run("cluster", storeWorkdir.cluster)
			run("kills", storeWorkdir.killsAndARestart) // last, since a failure may leave the server stopped
		})
	}
}

// A storeWorkdir runs the command against a folder of a store.
type storeWorkdir struct {
	*workdir
	*storetest.Server
	at string
}

func (w storeWorkdir) start(args ...string) *process {
	return w.workdir.start(append(args, w.Args...)...)
}

func (w storeWorkdir) run(args ...string) *process {
	w.t.Helper()
	return w.workdir.run(append(args, w.Args...)...)
}

func (w storeWorkdir) names(folder string) []string {
	return slices.Sorted(maps.Keys(w.Files(w.at + folder)))
}

func (w storeWorkdir) replayWithEverythingInTheStore() {
	w.Put(w.at+"/in/day=1/a.csv", "id,shop\n1,x\n2,y,surplus\n")
	w.Put(w.at+"/in/day=2/b.csv", "id,shop\n3,y")
	w.Put(w.at+"/in/day=2/c.csv._COPYING_", "id,shop\n4,x\n")
	w.Put(w.at+"/in/day=2/notes.txt", "no orders\n")
	w.Put(w.at+"/shops.csv", "shop,city\nx,Oslo\ny,Lima\n")
	args := []string{
		w.at + "/in/*/*.csv", "--lookup", w.at + "/shops.csv", "--on", "shop", "--select", "id, day, city", "--rejects", w.at + "/rejects/",
		"-o", w.at + "/out/", "--output-format", "parquet", "--partition-by", "city", "--after", "move:" + w.at + "/done/", "--stall", "0",
	}
	w.run(append([]string{"check"}, args...)...)
	equalLines(w.t, "the output after a check", w.names("/out"), nil)
	w.run(append([]string{"replay"}, args...)...)
	equalLines(w.t, "the output", w.run("replay", w.at+"/out", "--select", "id, day, city", "--output-format", "csv").stdout.lines(),
		[]string{"id,day,city", "3,2,Lima", "1,1,Oslo"})
	if rejects := w.Lines(w.at + "/rejects"); len(rejects) != 1 || !strings.Contains(rejects[0], "surplus") {
		w.t.Errorf("the rejects are %q", rejects)
	}
	equalLines(w.t, "what was moved", w.names("/done"), []string{"day=1/a.csv", "day=2/b.csv"})
	equalLines(w.t, "what is left", w.names("/in"), []string{"day=2/c.csv._COPYING_", "day=2/notes.txt"})

	missing := w.start("replay", w.at+"/missing")
	missing.exits(1)
	missing.logs(w.at + "/missing")
}

func (w storeWorkdir) table() {
	args := []string{"replay", "in/", "-o", w.at, "--output-format", "delta", "--state", "state"}
	w.write("in/a.jsonl", `{"id":1,"city":"Oslo"}`+"\n")
	if w.Store.WriteTraits().RacyRename {
		refused := w.start(args...)
		refused.logs("cannot hold a table")
		equalLines(w.t, "the files", w.names(""), nil)
		return
	}
	w.run(args...)
	w.write("in/b.jsonl", `{"id":2,"city":"Lima"}`+"\n")
	w.run(args...)
	rows := w.run("replay", w.at, "--sort", "id", "--output-format", "csv").stdout.lines()
	equalLines(w.t, "the table", rows, []string{"id,city", "1,Oslo", "2,Lima"})
}

// deliver puts a file of lines that no other has, and returns them.
func (w storeWorkdir) deliver(number int) (lines []string) {
	for i := range 200 {
		lines = append(lines, fmt.Sprintf("%03d-%03d", number, i))
	}
	w.Put(fmt.Sprintf("%s/in/%03d.txt", w.at, number), strings.Join(lines, "\n")+"\n")
	return lines
}

func (w storeWorkdir) cluster() {
	var want []string
	for i := range 12 {
		want = append(want, w.deliver(i)...)
	}
	args := []string{"run", w.at + "/in", "-o", w.at + "/out/", "--roll-interval", "0", "--cluster", natstest.Start(w.t).URL}
	workers := []*process{w.start(args...), w.start(args...)}
	workers[0].await("every line", func() bool { return len(w.Lines(w.at+"/out")) >= len(want) })
	for _, worker := range workers {
		worker.stop()
	}
	equalLines(w.t, "the output", w.Lines(w.at+"/out"), want)
}

func (w storeWorkdir) killsAndARestart() {
	const kills = 9
	args := []string{
		"run", w.at + "/in", "-o", w.at + "/out/", "--roll-interval", "0", "--poll", "50ms",
		"--after", "delete", "--after-delay", "0", "--settle", "50ms", "--stall", "50ms",
	}
	var want []string
	done := func() bool { return len(w.Lines(w.at+"/out")) >= len(want) }
	random := rand.New(rand.NewPCG(1, 2))
	for i := range kills {
		want = append(want, w.deliver(2*i)...)
		daemon := w.start(args...)
		if i%3 != 0 { // the other kills hit the start, and the recovery from the kill before
			daemon.await("a new part", done)
		}
		want = append(want, w.deliver(2*i+1)...)
		time.Sleep(time.Duration(random.Int64N(int64(150 * time.Millisecond))))
		daemon.kill()
	}

	want = append(want, w.deliver(2*kills)...) // only the next daemon can write these, so it has reached the output by then
	daemon := w.start(args...)
	daemon.await("every line", done)
	want = append(want, w.deliver(2*kills+1)...)
	w.Stop()
	daemon.logs("is unavailable")
	// An outage of what has been reached is waited out, but nothing has answered this run yet.
	another := w.start("run", w.at+"/in", "--name", "another")
	another.exits(1)
	w.Start()
	want = append(want, w.deliver(2*kills+2)...)
	daemon.await("every line", done)
	daemon.await("the removals", func() bool { return len(w.names("/in")) == 0 })
	daemon.stop()
	equalLines(w.t, "the output", w.Lines(w.at+"/out"), want)
}

func TestSecretsInURLsAreRefusedAndNeverShown(t *testing.T) {
	t.Parallel()
	for _, url := range []string{
		"sftp://alice:hush@127.0.0.1:0/in", "sftp://alice:hu/hush@127.0.0.1:0/in", "sftp://alice:hush,hush@127.0.0.1:0/in", "hdfs://alice:hush@127.0.0.1:0/in",
		"gs://key:hush@bucket/in", "az://container/in?sv=1&sig=hush", "abfss://container:hush@account.dfs.core.windows.net/in",
	} {
		w := newWorkdir(t)
		w.write("a.csv", "id\n1\n")
		for _, args := range [][]string{
			{"run", url}, {"check", url}, {"replay", "a.csv", "-o", url}, {"replay", "a.csv", "--rejects", url},
			{"replay", "a.csv", "--lookup", url, "--on", "id"}, {"replay", "a.csv", "--after", "move:" + url},
		} {
			p := w.start(args...)
			p.exits(2)
			if said := p.stdout.String() + p.stderr.String(); strings.Contains(said, "hush") || !strings.Contains(said, "URL") {
				t.Errorf("%q says %s", args, said)
			}
		}
	}
}
