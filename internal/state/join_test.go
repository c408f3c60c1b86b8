package state

import (
	"context"
	"fmt"
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
)

func TestASideThatIsNotSearchedLeavesMemory(t *testing.T) {
	const entries, entryBytes = 1500, 16 << 10
	entry := func(i int) []Entry {
		return []Entry{{Key: fmt.Sprint(i % 100), Data: fmt.Sprintf("%0*d", entryBytes, i)}}
	}
	check := func(ctx context.Context, j *Join) error {
		for i := range entries {
			j.Add(Left, entry(i))
			if err := j.cache.writers.Wait(); err != nil {
				return err
			}
			if i == 10 { // which indexes the left side
				if _, err := j.Probe(ctx, Right, entry(0)); err != nil {
					return err
				}
			}
		}
		if j.cache.size > entries*entryBytes/4*3 {
			t.Errorf("%d bytes are in memory", j.cache.size)
		}
		probe, err := j.Probe(ctx, Right, entry(7))
		matches, _ := probe.All(nil, 0)
		for i, match := range matches {
			if match.Data != entry(7 + 100*i)[0].Data {
				t.Errorf("match %d is wrong", i)
			}
		}
		if len(matches) != entries/100 {
			t.Errorf("found %d matches", len(matches))
		}
		return err
	}
	checked := false
	err := (&flowtest.State{Dir: t.TempDir()}).Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
		j, _ := NewJoin(p.Stage("join"), JoinRules{})
		in := flowtest.Rounds[int]{Items: [][]int{{1}}}.Read(p)
		new(flowtest.Recorder[int]).Record(flow.Serial(in, func(ctx context.Context, in, _ *flow.Batch[int]) error {
			if len(in.Items) == 0 {
				return nil
			}
			checked = true
			return check(ctx, j)
		}))
	})
	if err != nil || !checked {
		t.Fatal(err, checked)
	}
}
