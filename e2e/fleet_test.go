//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

// A fleet is the workers of one cluster, and an S3 server that knows which of them
// sent each request, by its session token.
type fleet struct {
	*workdir
	s3          *s3test.FakeServer
	bucket, url string
	args        []string

	mu      sync.Mutex
	workers []*process
	traps   []*trap
	orders  int
}

// A trap sends a signal to the next worker that makes a matching S3 request.
type trap struct {
	operation, key string
	after          time.Duration
	signal         syscall.Signal
	caught         chan *process
}

func newFleet(t *testing.T, url string) *fleet {
	server := s3test.Fake(t)
	f := &fleet{workdir: s3Workdir(t, server.Server), s3: server, bucket: server.Bucket(), url: url}
	server.Inject(f.fireTraps)
	return f
}

func (f *fleet) join() *process {
	f.mu.Lock()
	defer f.mu.Unlock()
	own := *f.workdir
	own.env = append(slices.Clone(f.env), fmt.Sprintf("AWS_SESSION_TOKEN=worker-%d", len(f.workers)))
	f.workers = append(f.workers, own.start(slices.Concat(f.args, f.named())...))
	return f.workers[len(f.workers)-1]
}

func (f *fleet) named() []string { return []string{"--cluster", f.url, "--name", "orders"} }

// setTrap returns a channel that delivers the worker which the trap has signalled.
func (f *fleet) setTrap(operation, key string, after time.Duration, signal syscall.Signal) <-chan *process {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.traps = append(f.traps, &trap{operation, key, after, signal, make(chan *process, 1)})
	return f.traps[len(f.traps)-1].caught
}

func (f *fleet) fireTraps(r s3test.Request) s3test.Fault {
	f.mu.Lock()
	at := slices.IndexFunc(f.traps, func(t *trap) bool { return t.operation == r.Operation && strings.Contains(r.Key, t.key) })
	var worker int
	if _, err := fmt.Sscanf(r.Header.Get("X-Amz-Security-Token"), "worker-%d", &worker); at < 0 || err != nil {
		f.mu.Unlock()
		return s3test.Fault{}
	}
	t, p := f.traps[at], f.workers[worker]
	f.traps = slices.Delete(f.traps, at, at+1)
	f.mu.Unlock()
	time.Sleep(t.after)
	_ = p.cmd.Process.Signal(t.signal)
	t.caught <- p
	return s3test.Fault{}
}

func (f *fleet) awaitTrapped(caught <-chan *process) (p *process) {
	f.t.Helper()
	f.await("a worker to make the request", func() bool { return len(caught) > 0 })
	return <-caught
}

// await waits for a condition, and fails at once if a worker exits with an error.
func (f *fleet) await(what string, holds func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(waitLimit); !holds(); time.Sleep(100 * time.Millisecond) {
		failed := slices.ContainsFunc(f.workers, func(p *process) bool { return p.hasExited() && p.cmd.ProcessState.ExitCode() > 0 })
		if failed || time.Now().After(deadline) {
			for i, p := range f.workers {
				f.t.Logf("worker %d:\n%s", i, &p.stderr)
			}
			f.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (p *process) hasExited() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (f *fleet) running() []*process {
	return slices.DeleteFunc(slices.Clone(f.workers), (*process).hasExited)
}

// nextOrders returns a CSV file in which every order is new, and two in three are wanted.
func (f *fleet) nextOrders(count int) string {
	var file strings.Builder
	file.WriteString("id,status,item,qty\n")
	for range count {
		f.orders++
		fmt.Fprintf(&file, "%d,%s,item-%d,%d\n", f.orders, []string{"COMPLETE", "PENDING", "CANCELED"}[f.orders%3], f.orders%7, f.orders%10)
	}
	return file.String()
}

func withoutHeaders(lines []string) []string {
	return slices.Sorted(slices.Values(slices.DeleteFunc(lines, func(line string) bool { return strings.HasPrefix(line, "id,") })))
}

type clusterStatus struct {
	Cluster struct {
		Workers []struct {
			PID        int
			Leader     bool
			Partitions []int
		}
		Backlog struct{ Files int }
	}
	Counts map[string]int `json:"files_by_status"`
	Files  []struct{ Path, Status, Cause string }
}

func (f *fleet) status() (s clusterStatus) {
	f.t.Helper()
	expect.NoError(f.t, json.Unmarshal([]byte(f.run(append([]string{"status", "--json", "--files"}, f.named()...)...).stdout.String()), &s))
	return s
}

func (f *fleet) leader() (leader *process) {
	f.await("a leader", func() bool {
		for _, w := range f.status().Cluster.Workers {
			for _, p := range f.running() {
				if w.Leader && w.PID == p.cmd.Process.Pid {
					leader = p
				}
			}
		}
		return leader != nil
	})
	return leader
}
