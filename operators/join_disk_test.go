package operators_test

import (
	"cmp"
	"context"
	"errors"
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
		on, memory, pad := within(-700, 300, op.Keep(seed%3)), int64(tinyMemory), 100
		on.Lateness, on.Retention = 50*time.Second, time.Second
		switch {
		case seed == 0:
			on, memory, pad = within(-10, 10, op.KeepAll), 0, 20_000
			on.Lateness, on.Retention = 50*time.Second, time.Second
		case seed > 3:
			on = sidedOn{LeftKey: sided.key, RightKey: sided.key, Keep: on.Keep}
		}
		events := disordered(random, 2400, 500, 50, strings.Repeat("x", pad))
		rounds := flowtest.Rounds[sided]{Items: slices.Collect(slices.Chunk(events, 600))}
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
	events := disordered(rand.New(rand.NewPCG(1, 0)), 1500, 700, 50, strings.Repeat("x", 30))
	t.Run("Sort", func(t *testing.T) {
		sameOnDisk(t, events, func(in flow.Stream[sided]) flow.Stream[sided] {
			return op.Sort(in, func(a, b sided) int { return cmp.Compare(a.Key/9, b.Key/9) })
		})
	})
	t.Run("DistinctWithin", func(t *testing.T) {
		sameOnDisk(t, events, func(in flow.Stream[sided]) flow.Stream[sided] {
			return op.DistinctWithin(in, 900*time.Second, sided.time, sided.key)
		})
	})
}
