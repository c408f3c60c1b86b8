package steps

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/state"
)

func TestChangesNeedMemoryForOneWindow(t *testing.T) {
	const rows = 3000
	var text strings.Builder
	text.WriteString("at,key\n")
	for i := range rows {
		fmt.Fprintf(&text, "2024-01-01T00:%02d:00Z,%01000d\n", i/100, i)
	}
	pieces := cut(map[string]string{"a.csv": text.String()}, 100)
	run := func(size time.Duration) (*outcome, error) {
		link, o := &Restatement{Window: WindowStart}, new(outcome)
		count := must(Aggregate(Aggregation{
			GroupBy: "key", Agg: "n = count()", Time: "at", Windows: state.Windows{Size: size}, Revising: Revising{Restates: link},
		}, locale))
		top := Changes(must(Top(Ranking{N: rows, By: "-n", Per: WindowStart, Intake: Intake{Restated: link}}, locale)), link, Revising{})
		return o, (&flowtest.State{Dir: t.TempDir()}).Run(t.Context(), flow.Options{MaxMemory: 2 << 20}, func(p *flow.Pipeline) {
			o.build(oneByOne(pieces).read(p), count, top)
		})
	}
	if o, err := run(time.Minute); err != nil || len(o.records.Items()) != rows {
		t.Errorf("small windows gave %d records, and the error %v", len(o.records.Items()), err)
	}
	if _, err := run(time.Hour); err == nil || !strings.Contains(err.Error(), "cannot go to disk") {
		t.Errorf("one large window gave the error %v", err)
	}
}
