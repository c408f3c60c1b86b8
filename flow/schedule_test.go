package flow_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// barriersOf runs a stream for a while, and describes each barrier by its time,
// the items before it and its flags.
func barriersOf(t *testing.T, in stream, runFor time.Duration) (barriers []string) {
	began, items := time.Now(), 0
	record(flow.Serial(in, passing(func(b *batch) error {
		items += len(b.Items)
		if b.Barrier == nil {
			return nil
		}
		words := []string{fmt.Sprint(time.Since(began), " ", items)}
		for i, set := range []bool{b.Barrier.CaughtUp, b.Barrier.Last, b.Barrier.Drained} {
			if set {
				words = append(words, []string{"caught up", "last", "drained"}[i])
			}
		}
		barriers = append(barriers, strings.Join(words, " "))
		return nil
	})))
	ctx, cancel := context.WithTimeout(t.Context(), runFor)
	defer cancel()
	expect.NoError(t, in.Pipeline().Run(ctx))
	return barriers
}

// scanning is a source whose scans each find some items, which take a while to read.
func scanning(items int, each time.Duration, scans int) func(context.Context, []byte, *emitter) error {
	return func(ctx context.Context, _ []byte, out *emitter) error {
		for range scans {
			for range items {
				if err := out.Emit(batch{Items: []int{1}}, nil); err != nil {
					return err
				}
				time.Sleep(each)
			}
			if err := out.CaughtUp(); err != nil {
				return err
			}
		}
		<-ctx.Done()
		return nil
	}
}

func TestAnAtomicRunHasOneBarrier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := flow.New(flow.Options{})
		p.Stage("impatient").CheckpointBy(time.Now())
		in := inParallel(finite(p, counting(0, 5)), passing(func(b *batch) error {
			time.Sleep(time.Duration(len(b.Items)) * time.Minute)
			return nil
		}))
		expect.Equal(t, barriersOf(t, in, time.Hour), []string{"5m0s 5 caught up last drained"})
	})
}

func TestBarriersComeByIntervalOnCatchingUpAndOnRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := flow.New(flow.Options{})
		stage := p.Stage("timer")
		timer := time.AfterFunc(time.Minute, func() { stage.CheckpointBy(time.Now().Add(time.Minute)) })
		defer timer.Stop()
		expect.Equal(t, barriersOf(t, endless(p, scanning(4, 400*time.Millisecond, 1)), time.Hour),
			[]string{"1s 3", "1.6s 4 caught up", "2m0s 4 caught up", "1h0m0s 4 caught up last"})
	})
}

func TestEventTimeWaitsForTheSlowestSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := flow.New(flow.Options{Interval: time.Hour})
		p.Stage("windows").UseEventTime()
		// Left to themselves, these two would never rest at the same moment.
		in := flow.Merge(endless(p, scanning(1, 3*time.Second, 2)), endless(p, scanning(5, 2*time.Second, 2)), endless(p, scanning(0, 0, 1)))
		expect.Equal(t, barriersOf(t, in, time.Minute),
			[]string{"3s 3", "10s 6 caught up", "13s 9", "20s 12 caught up", "1m0s 12 caught up last"})
	})
}

func TestASourceThatHasEndedHoldsNothingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := flow.New(flow.Options{Interval: time.Hour})
		p.Stage("windows").UseEventTime()
		in := flow.Merge(finite(p, counting(0, 0)), endless(p, scanning(1, time.Second, 2)))
		expect.Equal(t, barriersOf(t, in, time.Minute), []string{"1s 1 caught up", "2s 2 caught up", "1m0s 2 caught up last"})
	})
}

func TestAStopInMidScanIsNotCaughtUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := flow.New(flow.Options{Interval: time.Hour})
		expect.Equal(t, barriersOf(t, endless(p, scanning(9, 2*time.Second, 1)), 3*time.Second), []string{"4s 2 last"})
	})
}
