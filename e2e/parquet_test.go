package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnOpenParquetPartOutlastsAKill(t *testing.T) {
	t.Parallel()
	w := newWorkdir(t)
	var want []string
	deliver := func(name, price string) {
		w.write("inbox/"+name+".jsonl", fmt.Sprintf(`{"name":%q,"price":%s}`+"\n", name, price))
		want = append(want, name+","+price)
	}
	args := []string{"run", "inbox", "-o", "out/", "--output-format", "parquet", "--roll-interval", "1h", "--poll", "20ms"}
	deliver("a", "1.5")
	daemon := w.start(args...)
	daemon.await("the first part", func() bool { return w.countParts("out") == 1 })
	deliver("b", "2.25")
	daemon.await("a checkpoint with the second file", func() bool {
		return strings.Contains(w.run("status", "--files").stdout.String(), "b.jsonl")
	})
	daemon.kill()
	if parts := w.countParts("out"); parts != 1 {
		t.Fatalf("%d parts, so none was open", parts)
	}

	deliver("c", "3.125")
	w.run("replay", "inbox", "-o", "out/", "--output-format", "parquet", "--state", ".streamer/default")
	equalLines(t, "the parts", w.run("replay", "out", "--output-format", "csv").stdout.lines()[1:], want)
}
