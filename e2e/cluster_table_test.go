//go:build unix

package e2e

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

// sortedRows returns the orders of an input, whatever the order of its rows.
func (f *fleet) sortedRows(input string) []string {
	return f.run("replay", input, "--types", "id:int", "--sort", "id", "--select", "id, status, item, qty", "--output-format", "csv").stdout.lines()
}

func TestClusterReplayMakesOneCommit(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	table := f.bucket + "/table"
	f.args = []string{"replay", "in", "-o", table, "--output-format", "delta", "--partition-by", "status"}
	for i := range 260 { // the last few make an item of their own
		f.write(fmt.Sprintf("in/%03d.csv", i), f.nextOrders(3))
	}
	killed := f.setTrap(s3test.PutObject, "_delta_log/", 0, syscall.SIGKILL)
	f.join()
	<-f.awaitTrapped(killed).ended
	f.join().exits(0)
	expect.Equal(t, len(f.s3.Keys(table+"/_delta_log/")), 1)
	equalLines(t, "the table", f.sortedRows(table), f.sortedRows("in"))
}

func TestClusterAppendsToATableThroughAKill(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	table := f.bucket + "/table"
	f.args = []string{"run", "in", "-o", table, "--output-format", "delta", "--poll", "100ms"}
	files := 0
	deliver := func() {
		files++
		f.write(fmt.Sprintf("in/%03d.csv", files), f.nextOrders(20))
	}
	delivered := func() bool { s := f.status(); return s.Counts["done"] == files && s.Cluster.Backlog.Files == 0 }
	deliver()
	killed := f.setTrap(s3test.PutObject, "_delta_log/", 0, syscall.SIGKILL)
	f.join()
	f.join()
	<-f.awaitTrapped(killed).ended
	f.join()
	for range 3 {
		deliver()
		f.await("the files", delivered)
	}
	f.await("every row", func() bool { return slices.Equal(f.sortedRows(table), f.sortedRows("in")) })
	for _, p := range f.running() {
		p.stop()
	}
	equalLines(t, "the table", f.sortedRows(table), f.sortedRows("in"))
}
