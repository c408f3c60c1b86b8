package operators_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

// countsBy gives the number of items with each key.
func countsBy(in flow.Stream[int], key func(int) int) flow.Stream[int] {
	counts := op.Aggregate(in, key, func(n, _ int) int { return n + 1 }, sum)
	return op.Map(counts, func(count op.Keyed[int, int]) int { return count.Value })
}

func total(in flow.Stream[int]) flow.Stream[int] { return op.Reduce(countsBy(in, lastDigit), sum) }

func TestAFoldOfAFoldCountsEachItemOnceThroughEveryCrash(t *testing.T) {
	rounds := slices.Collect(slices.Chunk(upTo(200_000), 50_000))
	expect.NoError(t, flowtest.EveryCrash(func(state *flowtest.State) error {
		var output flowtest.Recorder[int]
		build := func(p *flow.Pipeline) { output.Record(total(flowtest.Rounds[int]{Items: rounds}.Read(p))) }
		err := state.Run(t.Context(), flow.Options{}, build)
		if errors.Is(err, flowtest.ErrCrash) {
			err = state.Run(t.Context(), flow.Options{}, build)
		}
		if got := output.Items(); err == nil && !slices.Equal(got, []int{200_000}) {
			return fmt.Errorf("got %v", got)
		}
		return err
	}))
}

func TestChainsOfFoldsAreRightInLaterRuns(t *testing.T) {
	type stream = flow.Stream[int]
	rounds := [][]int{{1, 11, 2}, {3, 13}, {1}}
	for name, c := range map[string]struct {
		steps         func(stream) stream
		first, second int
	}{
		"two folds":      {total, 5, 6},
		"three folds":    {func(in stream) stream { return op.Reduce(countsBy(countsBy(in, lastDigit), same), sum) }, 3, 3},
		"a step between": {func(in stream) stream { return op.Reduce(op.Distinct(countsBy(in, lastDigit)), sum) }, 3, 6},
		"one of two changes": {func(in stream) stream {
			even := op.Filter(in, func(n int) bool { return n%2 == 0 })
			return op.Reduce(op.Merge(countsBy(in, lastDigit), countsBy(even, same)), sum)
		}, 6, 7},
	} {
		t.Run(name, func(t *testing.T) {
			state := newState(t)
			for i, want := range [][]int{{c.first}, nil, {c.second}, nil} {
				got, err := runRounds(t, state, rounds[:2+i/2], c.steps)
				expect.NoError(t, err)
				expect.Equal(t, got, want)
			}
		})
	}
}

func TestASumOfRunningTotalsInTheStateIsCorrected(t *testing.T) {
	state, rounds := newState(t), [][]int{{1, 11}, {21}}
	// The second fold reads the input here, only to leave a state that is not the chain's sum.
	_, err := runRounds(t, state, rounds, func(in flow.Stream[int]) flow.Stream[int] {
		return op.Merge(countsBy(in, lastDigit), op.Reduce(in, sum))
	})
	expect.NoError(t, err)
	got, err := runRounds(t, state, rounds, total)
	expect.NoError(t, err)
	expect.Equal(t, got, []int{3})
}

func TestChainsThatWouldCountTwiceAreRefused(t *testing.T) {
	_, err := op.Collect(t.Context(), total(flowtest.Rounds[int]{Endless: true}.Read(flow.New(flow.Options{}))))
	expect.Error(t, err, `step "reduce"`, "count twice")

	mixed := func(in flow.Stream[int]) flow.Stream[int] {
		return op.Reduce(op.Merge(countsBy(in, lastDigit), in), sum)
	}
	_, err = runRounds(t, newState(t), nil, mixed)
	expect.Error(t, err, `step "reduce"`, "both the results of a fold and other items")
	expect.Equal(t, collect(t, mixed(numbers(3))), []int{6})

	_, err = runRounds(t, newState(t), nil, func(in flow.Stream[int]) flow.Stream[op.Windowed[int, int]] {
		return op.Window(countsBy(in, lastDigit), op.Tumbling(time.Minute), second, lastDigit, sum)
	})
	expect.Error(t, err, `step "window"`, "count twice")
}
