//go:build unix

package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/streamer/streamer/bench/nexmark"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

var (
	clusterRounds = flag.Int("cluster-rounds", 0, "run the cluster on every Nexmark query with state, through this many rounds of faults")
	clusterEvents = flag.Int("cluster-events", 12_000, "the number of Nexmark events for the cluster")
)

// A crew is the three workers of one query in one mode.
type crew struct {
	*workdir
	query   nexmark.Query
	mode    string
	args    []string
	workers [3]*process
}

func newCrew(t *testing.T, q nexmark.Query, mode, url, input string) *crew {
	c := &crew{workdir: newWorkdir(t), query: q, mode: mode}
	pipeline, err := os.ReadFile(filepath.Join("..", "examples", "nexmark", q.Name+".yaml"))
	expect.NoError(t, err)
	// Only lastBid closes the last windows, however slow the test is.
	c.write("pipeline.yaml", strings.Replace(string(pipeline), "    time: dateTime\n", "    time: dateTime\n    idle: 1h\n", 1))
	c.env = append(c.env, "NEXMARK="+input, "LATENESS=24h")
	c.args = []string{mode, "-c", "pipeline.yaml", "-o", "out/", "--cluster", url, "--name", q.Name + mode, "--partitions", "4"}
	if mode == "run" {
		c.args = append(c.args, "--settle", "0", "--roll-interval", "0")
	}
	for i := range c.workers {
		c.workers[i] = c.start(c.args...)
	}
	return c
}

func (c *crew) replace(i int) {
	c.workers[i].kill()
	c.workers[i] = c.start(c.args...)
}

// signal does nothing to a worker that has finished its replay.
func (c *crew) signal(i int, signal syscall.Signal) { _ = c.workers[i].cmd.Process.Signal(signal) }

// await waits until check returns nil, and fails at once if a worker has.
func (c *crew) await(check func() error) {
	c.t.Helper()
	for deadline := time.Now().Add(waitLimit); ; time.Sleep(500 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		failed := slices.ContainsFunc(c.workers[:], func(p *process) bool { return p.hasExited() && p.cmd.ProcessState.ExitCode() > 0 })
		if failed || time.Now().After(deadline) {
			for i, p := range c.workers {
				c.t.Logf("worker %d:\n%s", i, &p.stderr)
			}
			c.t.Fatalf("%s %s: %v", c.mode, c.query.Name, err)
		}
	}
}

// lastBid comes two days after the events, and is for no auction. Only one partition gets it.
const lastBid = `{"auction":1,"bidder":1,"price":1,"channel":"","url":"","dateTime":"2025-07-18T00:00:00Z","extra":""}` + "\n"

// In each round a worker of each query is killed, another is frozen, and a NATS server is lost.
func TestClusterAgreesWithDuckDBOnNexmarkThroughFaults(t *testing.T) {
	t.Parallel()
	duckdb, err := exec.LookPath("duckdb")
	if err != nil {
		t.Skip("DuckDB is not installed")
	}
	// These have a join before an aggregate, a window, a join before a distinct, and sessions.
	wanted := map[string][]string{"run": {"q5", "q8", "q11"}, "replay": {"q4"}}
	if *clusterRounds > 0 {
		all := []string{"q3", "q4", "q5", "q6", "q7", "q8", "q9", "q11", "q15", "q16", "q17", "q18", "q19", "q20"}
		wanted = map[string][]string{"run": all, "replay": append(all, "q12")}
	}
	events := t.TempDir()
	expect.NoError(t, nexmark.Generate(events, nexmark.Setting{Seed: 1, Events: *clusterEvents, PerSecond: *clusterEvents / 200, PerFile: *clusterEvents / 12}))
	for _, q := range nexmark.Queries {
		if *clusterRounds == 0 || !slices.Contains(wanted["replay"], q.Name) {
			continue
		}
		t.Run(q.Name, func(t *testing.T) {
			one := map[string][]string{"replay": {q.Name}}
			if slices.Contains(wanted["run"], q.Name) {
				one["run"] = one["replay"]
			}
			runCrews(t, duckdb, events, one, *clusterRounds)
		})
	}
	if *clusterRounds == 0 {
		runCrews(t, duckdb, events, wanted, 1)
	}
}

func runCrews(t *testing.T, duckdb, events string, queries map[string][]string, rounds int) {
	servers, inbox, random := natstest.SpawnCluster(t), newWorkdir(t), rand.New(rand.NewPCG(uint64(rounds), 0))
	names, err := fs.Glob(os.DirFS(events), "*/*.jsonl")
	expect.NoError(t, err)
	random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	share := len(names) / (3*rounds + 1)
	deliver := func(count int) {
		for _, name := range names[:count] {
			content, err := os.ReadFile(filepath.Join(events, name))
			expect.NoError(t, err)
			inbox.write(name, string(content))
			time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
		}
		names = names[count:]
	}
	var crews []*crew
	for _, q := range nexmark.Queries {
		for mode, input := range map[string]string{"run": inbox.dir, "replay": events} {
			if slices.Contains(queries[mode], q.Name) {
				crews = append(crews, newCrew(t, q, mode, servers.URL, input))
			}
		}
	}
	each := func(do func(*crew)) {
		for _, c := range crews {
			do(c)
		}
	}
	daemons := slices.DeleteFunc(slices.Clone(crews), func(c *crew) bool { return c.mode != "run" })
	for round := range rounds {
		killed, frozen := round%3, (round+1)%3
		deliver(share)
		for _, c := range daemons {
			c.await(c.hasReadAll(inbox))
		}
		each(func(c *crew) { c.await(c.haveJoined) }) // a replay gives up if joining takes too long
		deliver(share)
		each(func(c *crew) { c.replace(killed); c.signal(frozen, syscall.SIGSTOP) })
		lost := servers.Leader("streamer-shuffle-" + crews[0].query.Name + crews[0].mode)
		lost.Kill()
		deliver(share)
		for _, c := range daemons {
			c.await(c.hasReadAll(inbox, c.workers[frozen]))
		}
		lost.Restart()
		each(func(c *crew) { c.signal(frozen, syscall.SIGCONT) })
	}
	deliver(len(names))
	// The queries without windows would count lastBid, so they go first.
	windowed := func(c *crew) bool { return c.mode == "run" && strings.HasPrefix(c.query.Key, "window_start") }
	finish := func(c *crew) {
		check := func() error {
			_, err := c.query.Check(duckdb, events, c.path("out"))
			return err
		}
		c.await(check)
		for _, p := range c.workers {
			if c.mode == "run" {
				p.stop()
			}
			p.exits(0)
		}
		expect.NoError(t, check())
	}
	for _, c := range slices.DeleteFunc(slices.Clone(crews), windowed) {
		finish(c)
	}
	daemons = slices.DeleteFunc(daemons, func(c *crew) bool { return !windowed(c) })
	for _, c := range daemons {
		c.await(c.hasReadAll(inbox))
	}
	inbox.write("bid/last.jsonl", lastBid)
	for _, c := range daemons {
		finish(c)
	}
}

func (c *crew) status() (s clusterStatus, err error) {
	p := c.start(slices.Concat([]string{"status", "--json"}, c.args[5:9])...)
	<-p.ended
	if json.Unmarshal([]byte(p.stdout.String()), &s) != nil {
		err = fmt.Errorf("status: %s", &p.stderr)
	}
	return s, err
}

// haveJoined checks that each worker is listed, or has finished its replay.
func (c *crew) haveJoined() error {
	s, err := c.status()
	listed := map[int]bool{}
	for _, w := range s.Cluster.Workers {
		listed[w.PID] = true
	}
	if slices.ContainsFunc(c.workers[:], func(p *process) bool { return !listed[p.cmd.Process.Pid] && !p.hasExited() }) {
		return cmp.Or(err, errors.New("a worker has yet to join"))
	}
	return nil
}

// hasReadAll returns a check that the files so far are committed, that partitions have been placed,
// and that the workers in without are no longer listed.
func (c *crew) hasReadAll(inbox *workdir, without ...*process) func() error {
	pipeline, files := strings.Join(c.lines("pipeline.yaml"), "\n"), 0
	for _, kind := range nexmark.Kinds {
		if paths, _ := filepath.Glob(inbox.path(kind + "/*.jsonl")); strings.Contains(pipeline, "/"+kind+"/") {
			files += len(paths)
		}
	}
	return func() error {
		s, err := c.status()
		if err != nil {
			return err
		}
		placed := 0
		for _, w := range s.Cluster.Workers {
			placed += len(w.Partitions)
			if slices.ContainsFunc(without, func(p *process) bool { return p.cmd.Process.Pid == w.PID }) {
				return errors.New("the frozen worker is still listed")
			}
		}
		if s.Counts["done"] != files || placed == 0 {
			return fmt.Errorf("of %d files, the status has %v, and %+v", files, s.Counts, s.Cluster)
		}
		return nil
	}
}
