//go:build unix

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/streamer/streamer/internal/testutil/natstest"
)

func TestClusterAgreesOnAnOutputsFormat(t *testing.T) {
	t.Parallel()
	f := newFleet(t, natstest.Start(t).URL)
	const files = 1030 // the last few go to a lane of their own, which sees only JSON
	f.write("in/0000.csv", "id\n0\n")
	for i := 1; i < files; i++ {
		f.write(fmt.Sprintf("in/%04d.jsonl", i), fmt.Sprintf(`{"id":%d}`, i))
	}
	f.args = []string{"replay", "in", "-o", "out/"}
	f.join().exits(0)
	parts, _ := filepath.Glob(filepath.Join(f.dir, "out", "part-*"))
	if len(parts) < 2 || slices.ContainsFunc(parts, func(part string) bool { return filepath.Ext(part) != filepath.Ext(parts[0]) }) {
		t.Errorf("got the parts %q, want those of several lanes in one format", parts)
	}
	if ids := f.run("replay", "out", "--output-format", "lines").stdout.lines(); len(ids) != files {
		t.Errorf("got %d records, want %d", len(ids), files)
	}
}
