package flow_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// unevenly takes longer over some batches than over later ones.
func unevenly(in stream) stream {
	return inParallel(in, passing(func(b *batch) error {
		if len(b.Items) > 0 {
			time.Sleep(time.Duration(b.Items[0]*7919%13) * time.Millisecond)
		}
		return nil
	}))
}

func TestOrderIsKeptAtAnyWorkerCount(t *testing.T) {
	for _, workers := range []int{1, 2, 3, 16} {
		synctest.Test(t, func(t *testing.T) {
			p := flow.New(flow.Options{Workers: workers})
			var midway []int
			in := flow.Serial(unevenly(finite(p, counting(0, 1000))), passing(func(b *batch) error {
				midway = append(midway, b.Items...)
				return nil
			}))
			output := record(unevenly(singly(unevenly(in))))
			expect.NoError(t, p.Run(t.Context()))
			expect.Equal(t, midway, span(0, 1000))
			expect.Equal(t, output.Items(), span(0, 1000))
		})
	}
}

func TestStepsRunOnAllWorkersAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := flow.New(flow.Options{Workers: 4}), time.Now()
		record(inParallel(finite(p, counting(0, 40)), passing(func(b *batch) error {
			time.Sleep(time.Duration(len(b.Items)) * time.Second)
			return nil
		})))
		expect.NoError(t, p.Run(t.Context()))
		expect.Equal(t, time.Since(began), 10*time.Second)
	})
}

func goroutine() string {
	var id string
	trace := make([]byte, 64)
	_, _ = fmt.Sscanf(string(trace[:runtime.Stack(trace, false)]), "goroutine %s", &id)
	return id
}

func TestNeighbouringStepsAreFused(t *testing.T) {
	type marked = flow.Batch[string]
	p, copies := flow.New(flow.Options{Workers: 3}), 0
	in := flow.Apply(finite(p, counting(0, 500)), func() flow.Step[int, string] {
		copies++
		return func(_ context.Context, _ *batch, out *marked) error {
			out.Items = append(out.Items, goroutine())
			return nil
		}
	})
	record(flow.Serial(in, func(_ context.Context, in *marked, _ *batch) error {
		if here := goroutine(); here == "" || in.Items[0] != here {
			return fmt.Errorf("a batch moved from goroutine %s to %s", in.Items[0], here)
		}
		return nil
	}))
	expect.NoError(t, p.Run(t.Context()))
	expect.Equal(t, copies, 3)
}

func TestMergeKeepsTheOrderOfEachInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := flow.New(flow.Options{Workers: 4, Store: openStore(t), Interval: 20 * time.Millisecond})
		output := record(flow.Merge(unevenly(finite(p, counting(0, 300))), finite(p, counting(300, 310)), singly(finite(p, counting(310, 600)))))
		expect.NoError(t, p.Run(t.Context()))
		for _, part := range [][]int{span(0, 300), span(300, 310), span(310, 600)} {
			expect.Equal(t, only(output.Items(), func(n int) bool { return slices.Contains(part, n) }), part)
		}
	})
}

// TestRandomGraphs covers forks, diamonds and pipes in any combination. Each sink
// must get every item once by every path, each reject must count once, and each
// step must see every barrier once, when all that came before has passed.
func TestRandomGraphs(t *testing.T) {
	const items = 60
	for seed := range uint64(60) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			p := flow.New(flow.Options{Workers: 1 + random.IntN(4), Interval: 5 * time.Millisecond})
			type node struct {
				stream
				paths int
			}
			nodes := []node{{rejecting(endless(p, counting(0, items)), func(n int) bool { return n%10 == 3 }), 1}}
			for range 7 {
				a, b := nodes[random.IntN(len(nodes))], nodes[random.IntN(len(nodes))]
				switch random.IntN(4) {
				case 0:
					a.stream = unevenly(a.stream)
				case 1:
					a.stream = singly(a.stream)
				default:
					a = node{flow.Merge(a.stream, b.stream), a.paths + b.paths}
				}
				nodes = append(nodes, a)
			}
			outputs, atBarriers := make([]*recorder, len(nodes)), make([][]int, len(nodes))
			for i, n := range nodes {
				seen := 0
				outputs[i] = record(flow.Serial(n.stream, passing(func(b *batch) error {
					seen += len(b.Items)
					if b.Barrier != nil {
						atBarriers[i] = append(atBarriers[i], seen/n.paths)
					}
					return nil
				})))
			}
			rejected := record(rejectedLines(p))
			expect.NoError(t, p.Run(t.Context()))

			good := only(span(0, items), func(n int) bool { return n%10 != 3 })
			for i, n := range nodes {
				expect.Equal(t, slices.Sorted(slices.Values(outputs[i].Items())), slices.Sorted(slices.Values(slices.Repeat(good, n.paths))))
				expect.Equal(t, atBarriers[i], atBarriers[0])
			}
			expect.Equal(t, int64(len(atBarriers[0])), p.Stats.Checkpoints.Load())
			expect.Equal(t, slices.Sorted(slices.Values(rejected.Items())), []int{4, 14, 24, 34, 44, 54})
		})
	}
}

func TestSourceStopsOnceEveryBranchHasHadEnough(t *testing.T) {
	p := flow.New(flow.Options{})
	in := endless(p, counting(0, math.MaxInt))
	var outputs []*recorder
	for _, limit := range []int{0, 1000} {
		branch := in.Branch()
		outputs = append(outputs, record(flow.Serial(branch, passing(func(b *batch) error {
			if len(b.Items) > 0 && b.Items[0] >= limit {
				branch.Enough()
			}
			return nil
		}))))
	}
	expect.NoError(t, p.Run(t.Context()))
	expect.Equal(t, in.Wanted(), false)
	expect.Equal(t, outputs[1].Items()[:1001], span(0, 1001))
}

func TestIncompleteGraphsAreRefused(t *testing.T) {
	for name, build := range map[string]func(*flow.Pipeline){
		"empty":          func(*flow.Pipeline) {},
		"no sink":        func(p *flow.Pipeline) { finite(p, counting(0, 1)) },
		"loose branch":   func(p *flow.Pipeline) { in := finite(p, counting(0, 1)); record(in); singly(in) },
		"unused rejects": func(p *flow.Pipeline) { record(finite(p, counting(0, 1))); p.Rejects() },
		"rejects loop":   func(p *flow.Pipeline) { record(flow.Merge(finite(p, counting(0, 1)), rejectedLines(p))) },
	} {
		t.Run(name, func(t *testing.T) {
			p := flow.New(flow.Options{})
			build(p)
			expect.Error(t, p.Run(t.Context()), "from a source to a sink")
		})
	}
}
