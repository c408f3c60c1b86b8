package operators_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

func parity(n int) int { return n & 1 }

func joinItems(a, b []int) []int { return append(a, b...) }

// lastResults applies results as a table would, and checks their revisions.
func lastResults(t *testing.T, results []op.Windowed[int, []int]) map[string][]int {
	t.Helper()
	last, revisions := map[string][]int{}, map[string]int{}
	for _, r := range results {
		key := fmt.Sprint(r.Start.Unix(), " ", r.Key)
		expect.Equal(t, r.Revision, revisions[key])
		revisions[key]++
		if last[key] = slices.Sorted(slices.Values(r.Value)); r.Deleted {
			delete(last, key)
		}
	}
	return last
}

func TestRevisionsEndUpWithTheResultsOfOneBatch(t *testing.T) {
	type steps = func(flow.Stream[int]) flow.Stream[op.Windowed[int, []int]]
	for name, steps := range map[string]steps{
		"windows": func(in flow.Stream[int]) flow.Stream[op.Windowed[int, []int]] {
			return op.Window(in, op.Sliding(30*time.Second, 20*time.Second), second, parity, appendTo)
		},
		"sessions": func(in flow.Stream[int]) flow.Stream[op.Windowed[int, []int]] {
			return op.Session(in, op.Sessions{Gap: 15 * time.Second, Late: op.Revise}, second, parity, appendTo, joinItems)
		},
	} {
		for seed := range uint64(4) {
			random := rand.New(rand.NewPCG(seed, 0))
			rounds := slices.Collect(slices.Chunk(random.Perm(300)[:48], 6))
			want := lastResults(t, collect(t, steps(op.FromSlice(flow.New(flow.Options{}), slices.Concat(rounds...)))))
			var output flowtest.Recorder[op.Windowed[int, []int]]
			build := func(p *flow.Pipeline) { output.Record(steps(flowtest.Rounds[int]{Items: rounds}.Read(p))) }
			saved, err := newState(t), flowtest.ErrCrash
			for errors.Is(err, flowtest.ErrCrash) {
				saved.CrashAt(5 + random.IntN(8))
				err = saved.Run(t.Context(), flow.Options{}, build)
			}
			expect.NoError(t, err)
			if len(output.Items()) == len(want) {
				t.Errorf("%s, seed %d: nothing was revised", name, seed)
			}
			expect.Equal(t, lastResults(t, output.Items()), want)
		}
	}
}

func TestSessionsEndAtTheirGap(t *testing.T) {
	in := op.FromSlice(flow.New(flow.Options{}), []int{40, 0, 16, 8, 26, 1})
	var got []string
	for _, s := range collect(t, op.Session(in, op.Sessions{Gap: 10 * time.Second}, second, parity, appendTo, joinItems)) {
		got = append(got, fmt.Sprint(s.Start.Unix(), s.End.Unix(), s.Value))
	}
	expect.Equal(t, got, []string{"1 11 [1]", "0 26 [0 16 8]", "26 36 [26]", "40 50 [40]"})
}

func TestASessionRejectsOnlyWhatWouldChangeIt(t *testing.T) {
	steps := func(in flow.Stream[int]) flow.Stream[op.Windowed[int, []int]] {
		return op.Session(in, op.Sessions{Gap: 10 * time.Second}, second, parity, appendTo, joinItems)
	}
	got, err := runRounds(t, newState(t), [][]int{{20, 100}, {21, 30, 10}}, steps)
	expect.NoError(t, err)
	expect.Equal(t, len(got), 5)
	_, err = runRounds(t, newState(t), [][]int{{20, 100}, {12}}, steps)
	expect.Equal(t, errors.Is(err, op.ErrLate), true)
}

func TestAWindowThatFeedsAFoldIsFinal(t *testing.T) {
	_, err := runRounds(t, newState(t), [][]int{{1, 100}, {3}}, func(in flow.Stream[int]) flow.Stream[int] {
		windows := op.Window(in, op.Tumbling(time.Minute), second, parity, sum)
		return op.Reduce(op.Map(windows, func(w op.Windowed[int, int]) int { return w.Value }), sum)
	})
	expect.Equal(t, errors.Is(err, op.ErrLate), true)
}

func TestOnlyManyRecordsEndTheTimeToRevise(t *testing.T) {
	const day = 86_400
	watchWindows(t, op.Windows{Size: 10 * time.Second, Keep: 24 * time.Hour}, func(l *liveWindows) {
		l.send(-9 * day).after(90 * 24 * time.Hour).closes("-777600 [-777600]")
		l.send(-day, -9*day+1).closes("-777600 [-777600 -777599]")
		l.send(slices.Repeat([]int{-day}, 63)...).send(-9*day + 2).closes()
		expect.Error(l.t, l.rejects.Items()[0], "no longer kept")
	})
}

func TestASkewedRecordDoesNotMoveEventTime(t *testing.T) {
	watchWindows(t, op.Windows{Size: 10 * time.Second, Late: op.Reject}, func(l *liveWindows) {
		l.send(-600, 3).after(5 * time.Second).send(-595).after(5 * time.Second).send(-590).closes("-600 [-600 -595]")
	})
}

func TestIdleTimeMovesOnFromWhereItStood(t *testing.T) {
	watchWindows(t, op.Windows{Size: 5 * time.Minute, Late: op.Reject}, func(l *liveWindows) {
		l.send(-900, -836).after(65*time.Second).send(-835, -771).after(170 * time.Second).closes()
		l.after(time.Second).closes("-900 [-900 -836 -835 -771]")
	})
}

func TestBurstsAndWaitingFilesHoldEventTimeBack(t *testing.T) {
	watchWindows(t, op.Tumbling(10*time.Second), func(l *liveWindows) {
		l.send(-100, -90).after(time.Second).send(-99).closes()
		l.after(time.Second).closes("-100 [-100 -99]")
		l.send(-98).after(time.Second).send(-97).after(time.Second).closes("-100 [-100 -99 -98 -97]")

		l.files.Hold(map[string]time.Time{"slow": time.Now()})
		l.send(-80).after(30 * time.Second).send(-89).closes()
		l.files.Hold(nil)
		l.after(time.Second).closes("-90 [-90 -89]")

		l.files.Hold(map[string]time.Time{"slow": time.Now()})
		l.send(-70).after(59 * time.Second).send(-69).closes()
		l.after(time.Second).closes("-80 [-80]")
	}, func(l *liveWindows, p *flow.Pipeline) { l.files = state.NewInput(p.Stage("files"), 2*time.Second) })
}

func TestTopKeepsTheOrderOfTies(t *testing.T) {
	byTens := func(a, b int) int { return cmp.Compare(b%1000/10, a%1000/10) }
	expect.Equal(t, collect(t, op.Top(numbers(50_000), 7, parity, byTens)), []op.Keyed[int, []int]{
		{Key: 0, Value: []int{990, 992, 994, 996, 998, 1990, 1992}}, {Key: 1, Value: []int{991, 993, 995, 997, 999, 1991, 1993}},
	})
	_, err := op.Count(t.Context(), op.Top(numbers(1), 0, parity, byTens))
	expect.Error(t, err, "at least one")
}

type counter = op.Processor[int, int, int, string]

// counting counts the items of each parity. Each item replaces its key's timer by one ten seconds on.
func counting(domain op.TimeDomain, at func(int) time.Time) counter {
	return counter{
		Key: parity,
		OnItem: func(s *op.Scope[int, int, string], n int) error {
			*s.State++
			s.ClearTimers(domain)
			s.SetTimer(domain, at(n).Add(10*time.Second))
			return nil
		},
		OnTimer: func(s *op.Scope[int, int, string], timer op.Timer) error {
			s.Emit(fmt.Sprint(s.Key, *s.State, timer.At.Second()))
			*s.State = 0
			return nil
		},
	}
}

func TestTimersInEventTimeFireOnceThroughCrashes(t *testing.T) {
	processor := counting(op.EventTime, second)
	processor.At = second
	expect.NoError(t, flowtest.EveryCrash(func(saved *flowtest.State) error {
		var output flowtest.Recorder[string]
		err := flowtest.ErrCrash
		for errors.Is(err, flowtest.ErrCrash) {
			err = saved.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
				output.Record(op.ProcessWith(flowtest.Rounds[int]{Items: [][]int{{0, 1, 4}, {12}, {31}}}.Read(p), processor))
			})
		}
		expect.Equal(t, output.Items(), []string{"1 1 11", "0 3 22", "1 1 41"})
		return err
	}))
	_, err := op.Count(t.Context(), op.ProcessWith(numbers(1), counting(op.EventTime, second)))
	expect.Error(t, err, "needs At")
}

func TestTimersAndExpiryOnTheWallClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expiring := counter{Key: parity, Expire: 10 * time.Second, OnItem: func(s *op.Scope[int, int, string], _ int) error {
			*s.State++
			s.Emit(fmt.Sprint(*s.State))
			return nil
		}}
		p, input := flow.New(flow.Options{}), make(chan int)
		var fired, counts flowtest.Recorder[string]
		in := op.WatchChan(p, input)
		fired.Record(op.ProcessWith(in, counting(op.WallTime, func(int) time.Time { return time.Now() })))
		counts.Record(op.ProcessWith(in, expiring))
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- p.Run(ctx) }()
		for _, pause := range []time.Duration{9, 9, 11, 20} {
			input <- 0
			time.Sleep(pause * time.Second)
		}
		stop()
		expect.NoError(t, <-done)
		expect.Equal(t, fired.Items(), []string{"0 3 28", "0 1 39"})
		expect.Equal(t, counts.Items(), []string{"1", "2", "3", "1"})
	})
}

func TestExpiryInEventTimeIsTheSameInABacklog(t *testing.T) {
	processor := counter{Key: parity, At: second, Expire: 10 * time.Second, OnItem: func(s *op.Scope[int, int, string], _ int) error {
		*s.State++
		s.Emit(fmt.Sprint(*s.State))
		return nil
	}}
	expect.Equal(t, collect(t, op.ProcessWith(op.FromSlice(flow.New(flow.Options{}), []int{0, 8, 16, 26}), processor)), []string{"1", "2", "3", "1"})
}

func TestAStateMayGainAndLoseFields(t *testing.T) {
	type before struct {
		Seen  map[string][]float64
		Total int
	}
	type after struct {
		Items []int
		Total int
	}
	saved, rounds := newState(t), [][]int{{2, 62}, {4}}
	_, err := runRounds(t, saved, rounds[:1], func(in flow.Stream[int]) flow.Stream[string] {
		add := func(s before, n int) before { return before{map[string][]float64{"a": {1}}, s.Total + n} }
		totals := op.Map(op.Aggregate(in, parity, add, nil), func(op.Keyed[int, before]) string { return "" })
		return flow.Merge(totals, op.Map(op.Window(in, op.Tumbling(time.Minute), second, parity, add), func(op.Windowed[int, before]) string { return "" }))
	})
	expect.NoError(t, err)
	got, err := runRounds(t, saved, rounds, func(in flow.Stream[int]) flow.Stream[string] {
		add := func(s after, n int) after { return after{append(s.Items, n), s.Total + n} }
		totals := op.Map(op.Aggregate(in, parity, add, nil), func(r op.Keyed[int, after]) string { return fmt.Sprint(r.Value) })
		return flow.Merge(totals, op.Map(op.Window(in, op.Tumbling(time.Minute), second, parity, add), func(r op.Windowed[int, after]) string {
			return fmt.Sprint(r.Value, r.Revision)
		}))
	})
	expect.NoError(t, err)
	expect.Equal(t, slices.Sorted(slices.Values(got)), []string{"{[4] 68}", "{[4] 6} 1"})
}
