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
)

// stepsThatKeepRecords returns a folder of orders, and steps whose state is several times what a
// --max-memory of 1MiB leaves them.
func stepsThatKeepRecords(t *testing.T) (*workdir, map[string][]string) {
	w, random := newWorkdir(t), rand.New(rand.NewPCG(1, 2))
	for file := range 4 {
		var orders, customers strings.Builder
		for id := file * 4000; id < (file+1)*4000; id++ {
			fmt.Fprintf(&orders, "%d,c%d,%d,%060d\n", id, random.IntN(8000), random.IntN(500), id)
			fmt.Fprintf(&customers, "c%d,%060d\n", id, id)
		}
		w.write(fmt.Sprintf("orders/%d.csv", file), "id,customer,price,note\n"+orders.String())
		w.write(fmt.Sprintf("customers/%d.csv", file), "customer,name\n"+customers.String())
	}
	return w, map[string][]string{
		"sort":   {"--sort", "-price"},
		"top":    {"--top", "2", "--by", "-price", "--per", "customer"},
		"join":   {"--join", "customers/", "--as", "c", "--on", "customer", "--select", "id, name = c.name"},
		"lookup": {"--lookup", "customers/", "--on", "customer"},
	}
}

// records returns the lines of a folder's parts without their headers.
func (w *workdir) records(dir string) []string {
	return slices.DeleteFunc(w.lines(dir+"/part-*"), func(line string) bool { return strings.HasPrefix(line, "id,") })
}

func TestRecordsOnDiskAreExactlyOnceThroughKills(t *testing.T) {
	t.Parallel()
	w, steps := stepsThatKeepRecords(t)
	for name, flags := range steps {
		replay := slices.Concat([]string{"replay", "orders"}, flags)
		began := time.Now()
		w.run(append(replay, "-o", name+"-want/")...)
		took := time.Since(began)
		args := slices.Concat(replay, []string{"--max-memory", "1MiB", "--state", name + "-state", "-o", name + "/"})
		// The kills are spread over the work, and the outcome must not depend on where they land.
		for i := range 4 {
			p := w.start(args...)
			time.Sleep(took * time.Duration(i+1) / 2)
			_ = p.cmd.Process.Kill() // it may have ended
			<-p.ended
		}
		w.run(args...)
		if got, want := w.records(name), w.records(name+"-want"); len(want) < 10_000 || !slices.Equal(got, want) {
			t.Errorf("%s: the %d records are not the %d that it gives in memory", name, len(got), len(want))
		}
	}
}

func TestStepsThatKeepRecordsExplainADiskThatTakesNoMore(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/bin/sh"); err != nil {
		t.Skip("there is no shell to limit the size of files")
	}
	w, steps := stepsThatKeepRecords(t)
	for name, flags := range steps {
		p := w.startProgram("/bin/sh", slices.Concat([]string{"-c", `ulimit -f 32 && exec "$@"`, "sh", binary, "replay", "orders", "--max-memory", "1MiB", "-o", name + "/"}, flags)...)
		p.exits(1)
		p.logs("keeps what does not fit in memory in")
		expect.Equal(t, w.countParts(name), 0)
	}
}
