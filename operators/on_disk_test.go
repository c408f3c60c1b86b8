package operators_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

// tinyMemory holds a few dozen keys.
const tinyMemory = 16 << 10

// The pages of the first case are large enough to be blobs.
func TestAJoinThatOutgrowsMemorySurvivesCrashes(t *testing.T) {
	for seed := range uint64(7) {
		random := rand.New(rand.NewPCG(seed, 0))
		on, memory, n, pad := within(-700, 300, op.Keep(seed%3)), int64(tinyMemory), 800, 100
		on.Lateness, on.Retention = 50*time.Second, time.Second
		switch {
		case seed == 0:
			on, memory, n, pad = within(-10, 10, op.KeepAll), 0, 2400, 20_000
			on.Lateness, on.Retention = 50*time.Second, time.Second
		case seed > 3:
			on = sidedOn{LeftKey: sided.key, RightKey: sided.key, Keep: on.Keep}
		}
		events := disordered(random, n, n/5, 50, strings.Repeat("x", pad))
		rounds := flowtest.Rounds[sided]{Items: slices.Collect(slices.Chunk(events, n/4))}
		var output flowtest.Recorder[string]
		state, err := newState(t), flowtest.ErrCrash
		for errors.Is(err, flowtest.ErrCrash) {
			state.CrashAt(3 + random.IntN(8))
			err = state.Run(t.Context(), flow.Options{MaxMemory: memory}, func(p *flow.Pipeline) { output.Record(joinSides(rounds.Read(p), on)) })
		}
		expect.NoError(t, err)
		want := joinByLoops(events, on)
		expect.Equal(t, inOrder(output.Items()), want)
		expect.Equal(t, inOrder(collect(t, joinSides(rounds.Read(flow.New(flow.Options{MaxMemory: memory})), on))), want)

		store, err := checkpoint.Open(state.Dir)
		expect.NoError(t, err)
		blobs, err := store.Blobs().List(t.Context())
		expect.NoError(t, errors.Join(err, store.Close()))
		if seed == 0 && (len(blobs) == 0 || len(blobs) > 8) {
			t.Errorf("there are %d blobs, where only those of the last entries should be left", len(blobs))
		}
	}
}

// sameOnDisk checks that steps give in little memory what they give in much: without a store, and
// with one through crashes.
func sameOnDisk[T any](t *testing.T, events []sided, steps func(flow.Stream[sided]) flow.Stream[T]) {
	t.Parallel()
	rounds := flowtest.Rounds[sided]{Items: slices.Collect(slices.Chunk(events, len(events)/3+1))}
	inBatches := func(p *flow.Pipeline) flow.Stream[T] { return steps(smallBatches(rounds.Read(p))) }
	want, small := collect(t, inBatches(flow.New(flow.Options{}))), flow.Options{MaxMemory: tinyMemory}
	expect.Equal(t, len(want) > 0, true)
	expect.Equal(t, collect(t, inBatches(flow.New(small))), want)

	// Only the ends of rounds are checkpoints, so that all runs emit at the same places.
	small.Interval = time.Hour
	var saved flowtest.Recorder[T]
	expect.NoError(t, newState(t).Run(t.Context(), flow.Options{Interval: time.Hour}, func(p *flow.Pipeline) { saved.Record(inBatches(p)) }))
	expect.NoError(t, flowtest.EveryCrash(func(state *flowtest.State) error {
		var output flowtest.Recorder[T]
		build := func(p *flow.Pipeline) { output.Record(inBatches(p)) }
		_ = state.Run(t.Context(), small, build) // which may crash
		state.CrashAt(0)
		err := state.Run(t.Context(), small, build)
		expect.Equal(t, output.Items(), saved.Items())
		return err
	}))
}

// smallBatches lets an operator evict its state many times in a round.
func smallBatches(in flow.Stream[sided]) flow.Stream[sided] {
	return flow.Pipe(in, func(_ context.Context, in *flow.Batch[sided], emit func(flow.Batch[sided]) error) (err error) {
		for some := range slices.Chunk(slices.Clone(in.Items), 100) {
			err = cmp.Or(err, emit(flow.Batch[sided]{Items: some}))
		}
		return err
	})
}

func TestSortAndDistinctWithinGoOnFromDisk(t *testing.T) {
	events := disordered(rand.New(rand.NewPCG(1, 0)), 600, 300, 50, strings.Repeat("x", 30))
	t.Run("Sort", func(t *testing.T) {
		sameOnDisk(t, events, func(in flow.Stream[sided]) flow.Stream[sided] {
			return op.Sort(in, func(a, b sided) int { return cmp.Compare(a.Key/9, b.Key/9) })
		})
	})
	t.Run("DistinctWithin", func(t *testing.T) {
		sameOnDisk(t, events, func(in flow.Stream[sided]) flow.Stream[sided] {
			return op.DistinctWithin(in, 300*time.Second, sided.time, sided.key)
		})
	})
}

func TestKeyedOperatorsGoOnFromDisk(t *testing.T) {
	events := disordered(rand.New(rand.NewPCG(1, 0)), 600, 400, 50, "")
	ids := func(list []int, e sided) []int { return append(list, e.ID) }
	type counted struct{ Key, Count int }
	t.Run("Distinct", func(t *testing.T) {
		sameOnDisk(t, events, func(in flow.Stream[sided]) flow.Stream[sided] { return op.DistinctBy(in, sided.key) })
	})
	t.Run("Aggregate", func(t *testing.T) {
		sameOnDisk(t, events, func(in flow.Stream[sided]) flow.Stream[op.Keyed[int, []int]] {
			return op.Aggregate(in, sided.key, ids, concat)
		})
	})
	t.Run("a fold of a fold", func(t *testing.T) {
		sameOnDisk(t, events, func(in flow.Stream[sided]) flow.Stream[op.Keyed[int, []op.Keyed[int, []int]]] {
			type list = op.Keyed[int, []int]
			return op.Top(op.Aggregate(in, sided.key, ids, nil), 2, func(l list) int { return l.Key / 3 }, func(a, b list) int { return len(b.Value) - len(a.Value) })
		})
	})
	t.Run("Process", func(t *testing.T) {
		sameOnDisk(t, events, func(in flow.Stream[sided]) flow.Stream[counted] {
			return op.Process(in, sided.key, func(count *int, e sided, emit func(counted)) error {
				*count = (*count + 1) % 2
				emit(counted{e.Key, *count})
				return nil
			})
		})
	})
	t.Run("Window", func(t *testing.T) {
		sameOnDisk(t, events, func(in flow.Stream[sided]) flow.Stream[op.Windowed[int, []int]] {
			return op.Window(in, op.Windows{Size: 400 * time.Second, Slide: 200 * time.Second, Lateness: time.Minute, Keep: time.Second}, sided.time, sided.key, ids)
		})
	})
	t.Run("Lookup", func(t *testing.T) {
		sameOnDisk(t, events, func(in flow.Stream[sided]) flow.Stream[op.Pair[sided, sided]] {
			table := func(p *flow.Pipeline) flow.Stream[sided] { return smallBatches(op.FromSlice(p, events[:450])) }
			return op.Lookup(in, sided.key, table, func(e sided) int { return e.ID })
		})
	})
}

// A restart queues the timers again in the order of their keys, so only runs without one are compared.
func TestSessionsAndTimersGoOnFromDisk(t *testing.T) {
	events := disordered(rand.New(rand.NewPCG(1, 0)), 900, 450, 50, "")
	for name, steps := range map[string]func(flow.Stream[sided]) flow.Stream[string]{
		"Session": func(in flow.Stream[sided]) flow.Stream[string] {
			sessions := op.Sessions{Gap: 300 * time.Second, Lateness: time.Minute, Keep: time.Second}
			counts := op.Session(in, sessions, sided.time, sided.key, func(n int, _ sided) int { return n + 1 }, sum)
			return op.Map(counts, func(w op.Windowed[int, int]) string { return fmt.Sprint(w) })
		},
		"ProcessWith": func(in flow.Stream[sided]) flow.Stream[string] {
			return op.ProcessWith(in, op.Processor[sided, int, int, string]{
				Key: sided.key, At: sided.time, Lateness: time.Minute,
				OnItem: func(s *op.Scope[int, int, string], e sided) error {
					*s.State++
					s.SetTimer(op.EventTime, e.time().Truncate(time.Minute).Add(10*time.Minute))
					return nil
				},
				OnTimer: func(s *op.Scope[int, int, string], timer op.Timer) error {
					s.Emit(fmt.Sprint(s.Key, *s.State, timer.At))
					*s.State = 0
					return nil
				},
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rounds := flowtest.Rounds[sided]{Items: slices.Collect(slices.Chunk(events, 300))}
			run := func(state *flowtest.State, output *flowtest.Recorder[string], memory int64) error {
				return state.Run(t.Context(), flow.Options{MaxMemory: memory, Interval: time.Hour}, func(p *flow.Pipeline) { output.Record(steps(smallBatches(rounds.Read(p)))) })
			}
			var want, got flowtest.Recorder[string]
			expect.NoError(t, errors.Join(run(newState(t), &want, 0), run(newState(t), &got, tinyMemory)))
			expect.Equal(t, got.Items(), want.Items())
			expect.NoError(t, flowtest.EveryCrash(func(state *flowtest.State) error {
				var got flowtest.Recorder[string]
				_ = run(state, &got, tinyMemory) // which may crash
				state.CrashAt(0)
				err := run(state, &got, tinyMemory)
				expect.Equal(t, inOrder(got.Items()), inOrder(want.Items()))
				return err
			}))
		})
	}
}

func TestATopForgetsTheWindowsThatItHasEmitted(t *testing.T) {
	type result = op.Windowed[int, int]
	rounds := flowtest.Rounds[sided]{Items: slices.Collect(slices.Chunk(disordered(rand.New(rand.NewPCG(1, 0)), 3000, 5, 1, ""), 500))}
	top := func(key func(result) time.Time) (tops map[time.Time]int, held int64) {
		p := flow.New(flow.Options{Store: openStore(t), MaxMemory: 1 << 30})
		counts := op.Window(rounds.Read(p), op.Tumbling(10*time.Second), sided.time, sided.key, func(n int, _ sided) int { return n + 1 })
		tops = map[time.Time]int{}
		for _, top := range collect(t, op.Top(counts, 10_000, key, func(a, b result) int { return b.Value - a.Value }, op.Named("top"))) {
			tops[top.Key] = len(top.Value)
		}
		return tops, p.Stages()[slices.IndexFunc(p.Stages(), func(s *flow.Stage) bool { return s.ID() == "top" })].Held()
	}
	byWindow, little := top(func(r result) time.Time { return r.Start })
	byHour, much := top(func(r result) time.Time { return r.Start.Truncate(time.Hour) })
	all := 0
	for _, n := range byWindow {
		all += n
	}
	expect.Equal(t, byHour, map[time.Time]int{sided{}.time(): all})
	if len(byWindow) != 300 || little > much/2 {
		t.Errorf("%d windows take %d bytes, and one hour %d", len(byWindow), little, much)
	}
}

func TestEntriesOfFormat1AreMigratedThroughEveryCrash(t *testing.T) {
	expect.NoError(t, flowtest.EveryCrash(func(state *flowtest.State) error {
		store, err := checkpoint.Open(state.Dir)
		expect.NoError(t, err)
		delta := checkpoint.Delta{}
		delta.Put("stage/sums", "shape", []byte("reduce by key: int by int"))
		delta.Put("stage/sums", "#\x00\x00\x00\x00\x00\x00\x00\x01", []byte{2 * 5, 2 * 20})
		delta.Put("stage/sums", "#\x00\x00\x00\x00\x00\x00\x00\x02", []byte{2 * 6, 2 * 30})
		expect.NoError(t, errors.Join(store.Save(t.Context(), delta), store.Close()))
		var output flowtest.Recorder[op.Keyed[int, int]]
		build := func(p *flow.Pipeline) {
			output.Record(op.ReduceByKey(flowtest.Rounds[int]{Items: [][]int{{5, 7}, {6, 5}}}.Read(p), same, sum, op.Named("sums")))
		}
		_ = state.Run(t.Context(), flow.Options{}, build) // which may crash
		state.CrashAt(0)
		err = state.Run(t.Context(), flow.Options{}, build)
		expect.Equal(t, output.Items(), []op.Keyed[int, int]{{Key: 5, Value: 25}, {Key: 7, Value: 7}, {Key: 6, Value: 36}, {Key: 5, Value: 30}})
		return err
	}))
}
