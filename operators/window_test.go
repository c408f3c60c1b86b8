package operators_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

func second(n int) time.Time { return time.Unix(int64(n), 0) }

// windowsOf describes each window by its start and its items, counted from zero.
func windowsOf(in flow.Stream[int], windows op.Windows, zero time.Time) flow.Stream[string] {
	at := func(n int) time.Time { return zero.Add(time.Duration(n) * time.Second) }
	return op.Map(op.Window(in, windows, at, func(int) bool { return true }, appendTo), func(w op.Windowed[bool, []int]) string {
		return fmt.Sprint(w.Start.Sub(zero).Seconds(), w.Value)
	})
}

func TestABacklogIsNeverLate(t *testing.T) {
	input := func() flow.Stream[int] { return op.FromSlice(flow.New(flow.Options{}), []int{25, 0, -1, 10, 9}) }
	expect.Equal(t, collect(t, windowsOf(input(), op.Tumbling(10*time.Second), second(0))),
		[]string{"-10 [-1]", "0 [0 9]", "10 [10]", "20 [25]"})
	expect.Equal(t, collect(t, windowsOf(input(), op.Sliding(20*time.Second, 10*time.Second), second(0))),
		[]string{"-20 [-1]", "-10 [0 -1 9]", "0 [0 10 9]", "10 [25 10]", "20 [25]"})
}

// A liveWindows is a running pipeline of windows over seconds from its start.
type liveWindows struct {
	t       *testing.T
	input   chan int
	output  flowtest.Recorder[string]
	rejects flowtest.Recorder[flow.Reject]
	seen    int
	files   *state.Input
}

func watchWindows(t *testing.T, windows op.Windows, scenario func(*liveWindows), extras ...func(*liveWindows, *flow.Pipeline)) {
	synctest.Test(t, func(t *testing.T) {
		l := &liveWindows{t: t, input: make(chan int)}
		p := flow.New(flow.Options{})
		l.output.Record(windowsOf(op.WatchChan(p, l.input), windows, time.Now()))
		l.rejects.Record(p.Rejects())
		for _, extra := range extras {
			extra(l, p)
		}
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- p.Run(ctx) }()
		defer func() {
			stop()
			expect.NoError(t, <-done)
			l.closes() // a stop closes nothing
			if count := p.Stats.Checkpoints.Load(); count > 100 {
				t.Errorf("%d checkpoints", count)
			}
		}()
		scenario(l)
	})
}

func (l *liveWindows) send(items ...int) *liveWindows {
	for _, item := range items {
		l.input <- item
		synctest.Wait()
	}
	return l
}

func (l *liveWindows) after(wait time.Duration) *liveWindows {
	time.Sleep(wait)
	return l
}

func (l *liveWindows) closes(want ...string) {
	l.t.Helper()
	synctest.Wait()
	all := l.output.Items()
	expect.Equal(l.t, fmt.Sprint(all[l.seen:]), fmt.Sprint(want))
	l.seen = len(all)
}

func TestLatenessAndLateItems(t *testing.T) {
	watchWindows(t, op.Windows{Size: 10 * time.Second, Lateness: 5 * time.Second, Late: op.Reject}, func(l *liveWindows) {
		l.send(-100, -86, -91).closes()
		l.send(-85).closes("-100 [-100 -91]")
		l.send(-92, -90).closes()
		rejects := l.rejects.Items()
		expect.Equal(l.t, len(rejects), 1)
		expect.Equal(l.t, errors.Is(rejects[0], op.ErrLate), true)
		expect.Error(l.t, rejects[0], "1999-12-31T23:58:28Z", "1999-12-31T23:58:30Z")
	})
}

func TestAQuietStreamClosesItsLastWindow(t *testing.T) {
	watchWindows(t, op.Tumbling(10*time.Second), func(l *liveWindows) {
		l.send(-1000).after(59 * time.Second).closes()
		l.after(time.Second).closes("-1000 [-1000]")
		// Event time has gone no further than it had to.
		l.after(time.Hour).send(-990, -980).closes("-990 [-990]")
	})
}

func TestEventTimeNeverPassesTheWallClock(t *testing.T) {
	watchWindows(t, op.Windows{Size: time.Hour, Lateness: time.Second}, func(l *liveWindows) {
		l.send(0).after(time.Hour).closes()
		l.after(time.Second).closes("0 [0]")
	})
}

func TestATimeInTheFutureClosesNothingEarly(t *testing.T) {
	watchWindows(t, op.Tumbling(10*time.Second), func(l *liveWindows) {
		l.send(-100, 86_400, -99).closes()
		l.send(-90).closes("-100 [-100 -99]")
		l.after(86_409 * time.Second).closes("-90 [-90]")
		l.after(time.Second).closes("86400 [86400]")
	})
}

func TestAProducerWhoseClockIsFastStillClosesWindows(t *testing.T) {
	watchWindows(t, op.Tumbling(10*time.Second), func(l *liveWindows) {
		l.send(3).after(4 * time.Second).send(7).after(4 * time.Second).send(11).closes()
		l.after(4 * time.Second).send(15).closes("0 [3 7]")
	})
}

func TestClosedWindowsStayClosedInTheNextRun(t *testing.T) {
	state, rounds := newState(t), [][]int{{5}, {10}, {15}}
	steps := func(size time.Duration) func(flow.Stream[int]) flow.Stream[string] {
		return func(in flow.Stream[int]) flow.Stream[string] {
			return windowsOf(in, op.Windows{Size: size, Late: op.Reject}, second(0))
		}
	}
	for i, want := range []string{"0 [5]", "10 [10]"} {
		got, err := runRounds(t, state, rounds[:i+1], steps(10*time.Second))
		expect.NoError(t, err)
		expect.Equal(t, got, []string{want})
	}
	_, err := runRounds(t, state, rounds, steps(10*time.Second))
	expect.Equal(t, errors.Is(err, op.ErrLate), true)
	_, err = runRounds(t, state, rounds, steps(time.Minute))
	expect.Error(t, err, "saved windows of 10s")
}

func TestAnUnsetTimeIsRejected(t *testing.T) {
	_, err := op.Count(t.Context(), windowsOf(numbers(1), op.Tumbling(time.Second), time.Time{}))
	expect.Error(t, err, "not between the years")
}
