package flow_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// runningTotal is a step with state in the checkpoint.
func runningTotal(in stream) stream {
	stage, total := in.Pipeline().Stage("total"), 0
	stage.OnOpen(func(ctx context.Context) error {
		saved, err := stage.Get(ctx, "total")
		total, _ = strconv.Atoi(string(saved))
		return err
	})
	return flow.Serial(in, func(_ context.Context, in, out *batch) error {
		for _, n := range in.Items {
			total += n
			out.Items = append(out.Items, total)
		}
		if in.Barrier != nil {
			stage.Put("total", []byte(strconv.Itoa(total)))
		}
		return nil
	})
}

// A job has a source, a stateful step, rejects and three sinks.
type job struct {
	items, totals recorder
	rejects       flowtest.Recorder[flow.Reject]
}

func (j *job) build(p *flow.Pipeline) stream {
	in := rejecting(flowtest.Rounds[int]{Items: [][]int{{1, -1, 2}, {3}, {-2, 4}}}.Read(p), func(n int) bool { return n < 0 })
	j.items.Record(in)
	j.totals.Record(runningTotal(singly(in)))
	j.rejects.Record(p.Rejects())
	return in
}

func (j *job) verify() error {
	if got := fmt.Sprint(j.items.Items(), j.totals.Items(), len(j.rejects.Items())); got != "[1 2 3 4] [1 3 6 10] 2" {
		return errors.New(got)
	}
	return nil
}

func TestExactlyOnceThroughTwoCrashesAtAnySave(t *testing.T) {
	for second := 1; second <= 4; second++ {
		crashes := 0
		expect.NoError(t, flowtest.EveryCrash(func(state *flowtest.State) error {
			var j job
			run := func() error { return state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) { j.build(p) }) }
			err := run()
			for _, step := range []int{second, 0} {
				if errors.Is(err, flowtest.ErrCrash) {
					crashes++
					state.CrashAt(step)
					err = run()
				}
			}
			return errors.Join(err, j.verify())
		}))
		expect.Equal(t, crashes > 12, true)
	}
}

func TestExactlyOnceThroughAFailureInAnyPhaseOfASink(t *testing.T) {
	for _, phase := range []string{"write", "prepare", "flush", "commit"} {
		for nth := 1; nth <= 3; nth++ {
			var j job
			state, visits := flowtest.State{Dir: t.TempDir()}, 0
			build := func(p *flow.Pipeline) {
				probe(func(_ context.Context, here string) error {
					if here != phase {
						return nil
					}
					visits++
					if visits == nth {
						return errBoom
					}
					return nil
				}).attach(j.build(p))
			}
			expect.Error(t, state.Run(t.Context(), flow.Options{}, build), "boom")
			expect.NoError(t, state.Run(t.Context(), flow.Options{}, build))
			expect.NoError(t, j.verify())
		}
	}
}

// reportingStore reports each save to a probe.
type reportingStore struct {
	checkpoint.Store
	tell probe
}

func (s reportingStore) Save(ctx context.Context, delta checkpoint.Delta) error {
	return errors.Join(s.Store.Save(ctx, delta), s.tell(ctx, "save"))
}

func TestThePhasesComeInOrder(t *testing.T) {
	store := openStore(t)
	run := func(failIn string) (phases []string) {
		tell := probe(func(_ context.Context, phase string) error {
			phases = append(phases, phase)
			if phase == failIn {
				return errBoom
			}
			return nil
		})
		p := flow.New(flow.Options{Store: reportingStore{store, tell}})
		p.Stage("hooks").OnRecovered(func(ctx context.Context) error { return tell(ctx, "recovered") })
		tell.attach(flow.Serial(finite(p, func(context.Context, []byte, *emitter) error { return nil }), passing(func(b *batch) error {
			b.Barrier.AfterCommit(func(ctx context.Context) error { return tell(ctx, "after") })
			return nil
		})))
		expect.Equal(t, p.Run(t.Context()) != nil, failIn != "")
		return phases
	}
	expect.Equal(t, run("open"), []string{"open"})
	expect.Equal(t, run("commit"), []string{"open", "recovered", "prepare", "flush", "save", "commit", "close"})
	expect.Equal(t, run(""), []string{"open", "commit", "save", "recovered", "prepare", "flush", "save", "commit", "save", "after", "close"})
}

func TestAnUnfinishedCommitNeedsItsSink(t *testing.T) {
	state := flowtest.State{Dir: t.TempDir()}
	state.CrashAt(2)
	err := state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) { record(finite(p, counting(0, 1))) })
	expect.Equal(t, errors.Is(err, flowtest.ErrCrash), true)
	err = state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
		probe(func(context.Context, string) error { return nil }).attach(finite(p, counting(0, 1)))
	})
	expect.Error(t, err, `unfinished commit for "recorder"`)
}
