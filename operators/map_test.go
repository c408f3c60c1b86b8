package operators_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

func concurrently(f func(int) (int, error)) func(context.Context, int) (int, error) {
	return func(_ context.Context, n int) (int, error) { return f(n) }
}

func TestOriginsFollowItems(t *testing.T) {
	in := inFile(numbers(9000), &flow.File{Path: "a.txt"})
	in = op.Filter(op.Skip(op.Map(in, same), 3), func(n int) bool { return n%3 != 0 })
	in = op.FlatMap(in, func(n int) []int { return []int{n, n}[:n%3] })
	in = op.Throttle(op.MapConcurrent(op.TryMap(in, failOn()), 3, concurrently(failOn())), 1e9, time.Second)
	in = op.Process(op.Distinct(in), same, func(_ *int, n int, emit func(int)) error { emit(n); return nil })
	in = op.Map(op.Batch(in, 2), func(pair []int) int { return pair[len(pair)-1] })
	items := collect(t, op.WithOrigin(op.Take(in, 2500)))
	expect.Equal(t, len(items), 2500)
	for _, item := range items {
		if item.File.Path != "a.txt" || item.Line != int64(item.Item+1) {
			t.Fatalf("item %d has origin %v", item.Item, item.Origin)
		}
	}
}

// fallible has every operator that can reject an item.
var fallible = map[string]func(flow.Stream[int], func(int) (int, error)) flow.Stream[int]{
	"TryMap": op.TryMap[int, int],
	"MapConcurrent": func(in flow.Stream[int], f func(int) (int, error)) flow.Stream[int] {
		return op.MapConcurrent(in, 4, concurrently(f))
	},
	"Process": func(in flow.Stream[int], f func(int) (int, error)) flow.Stream[int] {
		return op.Process(in, same, func(_ *int, n int, emit func(int)) error {
			n, err := f(n)
			emit(n)
			return err
		})
	},
}

func TestErrorsBecomeRejects(t *testing.T) {
	for name, try := range fallible {
		t.Run(name, func(t *testing.T) {
			file := &flow.File{Path: "a.txt"}
			_, err := op.Collect(t.Context(), try(inFile(numbers(9000), file), failOn(5000, 8500)))
			expect.Error(t, err, "a.txt:5001: bad item")
			expect.Equal(t, errors.Is(err, errBad), true)

			in := try(inFile(numbers(5), file), failOn(1, 3))
			var rejects []string
			op.ToSlice(op.Map(in.Pipeline().Rejects(), flow.Reject.Error), &rejects)
			expect.Equal(t, collect(t, in), []int{0, 2, 4})
			expect.Equal(t, rejects, []string{"a.txt:2: bad item", "a.txt:4: bad item"})
		})
	}
}

func TestTakeCountsOnlyRejectsBeforeItsLastItem(t *testing.T) {
	between := map[string]func(flow.Stream[int]) flow.Stream[int]{
		"nothing":       same[flow.Stream[int]],
		"Throttle":      func(in flow.Stream[int]) flow.Stream[int] { return op.Throttle(in, 200, time.Second) },
		"MapConcurrent": func(in flow.Stream[int]) flow.Stream[int] { return op.MapConcurrent(in, 2, concurrently(failOn())) },
	}
	for name, try := range fallible {
		for step, then := range between {
			t.Run(name+" then "+step, func(t *testing.T) {
				for _, input := range []func() flow.Stream[int]{
					func() flow.Stream[int] { return numbers(9000) },
					func() flow.Stream[int] { return inFile(numbers(9000), &flow.File{Path: "a.txt"}) },
				} {
					expect.Equal(t, collect(t, op.Take(then(try(input(), failOn(3, 5000))), 3)), upTo(3))
					_, err := op.Collect(t.Context(), op.Take(then(try(input(), failOn(2))), 3))
					expect.Error(t, err, "bad item")
				}
			})
		}
	}
}

func TestTakeStopsTheReading(t *testing.T) {
	for _, n := range []int{0, 1, 5000} {
		endless := op.FromSeq(flow.New(flow.Options{}), func(yield func(int) bool) {
			for i := 0; yield(i); {
				i++
			}
		})
		expect.Equal(t, slices.Equal(collect(t, op.Take(endless, n)), upTo(n)), true)
	}
}

func TestTakeLeavesOtherBranchesWhole(t *testing.T) {
	in := op.TryMap(numbers(200_000), failOn(10, 150_000))
	var first []int
	var rejects []flow.Reject
	short, long := op.Tee(in)
	op.ToSlice(op.Take(op.Take(short, 3), 2), &first)
	op.ToSlice(in.Pipeline().Rejects(), &rejects)
	expect.Equal(t, len(collect(t, long)), 199_998)
	expect.Equal(t, first, upTo(2))
	expect.Equal(t, len(rejects), 2)
}

func TestMapConcurrentRunsExactlyItsLimitAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Items that trickle in make batches of one, of which few are worked on at a time.
		trickle := op.FromSeq(flow.New(flow.Options{Workers: 1}), func(yield func(int) bool) {
			for i := 0; i < 200 && yield(i); i++ {
				time.Sleep(time.Microsecond)
			}
		})
		var running atomic.Int32
		results := op.MapConcurrent(trickle, 50, func(_ context.Context, n int) (int, error) {
			running.Add(1)
			defer running.Add(-1)
			time.Sleep(time.Hour - time.Duration(n)*time.Second) // later ones finish first
			return n, nil
		})
		go func() {
			time.Sleep(time.Minute)
			if got := running.Load(); got != 50 {
				t.Errorf("%d calls at once, want 50", got)
			}
		}()
		expect.Equal(t, collect(t, results), upTo(200))
	})
}

func TestMapConcurrentEndsItsCalls(t *testing.T) {
	var calls atomic.Int32
	counted := op.MapConcurrent(numbers(100_000), 4, func(_ context.Context, n int) (int, error) {
		calls.Add(1)
		return n, nil
	})
	expect.Equal(t, collect(t, op.Take(counted, 3)), upTo(3))
	if calls.Load() > 1000 {
		t.Errorf("%d calls for 3 results", calls.Load())
	}

	_, err := op.Collect(t.Context(), op.MapConcurrent(numbers(100), 4, func(ctx context.Context, n int) (int, error) {
		if n == 0 {
			panic("oops")
		}
		<-ctx.Done()
		return 0, ctx.Err()
	}))
	expect.Error(t, err, "panic: oops")
}

func TestThrottleSpreadsItems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var times []time.Duration
		expect.NoError(t, op.ForEach(t.Context(), op.Throttle(numbers(4), 2, time.Minute), func(int) error {
			times = append(times, time.Since(start).Round(time.Second))
			return nil
		}))
		expect.Equal(t, times, []time.Duration{0, 30 * time.Second, time.Minute, 90 * time.Second})
	})
}

func TestBatchFillsAcrossBatches(t *testing.T) {
	expect.Equal(t, collect(t, op.Batch(numbers(10_000), 3000)), slices.Collect(slices.Chunk(upTo(10_000), 3000)))
}

func TestBadArgumentsAreRefused(t *testing.T) {
	_, err := op.Count(t.Context(), op.Batch(numbers(1), 0))
	expect.Error(t, err, `step "batch"`, "at least 1")
	_, err = op.Count(t.Context(), op.Throttle(numbers(1), 1, 0))
	expect.Error(t, err, `step "throttle"`, "more than zero")
	_, err = op.Count(t.Context(), op.MapConcurrent(numbers(1), -1, concurrently(failOn())))
	expect.Error(t, err, `step "map concurrent"`, "at least 1")
	_, err = op.Count(t.Context(), op.Window(numbers(1), op.Tumbling(0), second, same, sum))
	expect.Error(t, err, `step "window"`, "more than zero")
}
