package operators_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBad = errors.New("bad item")

func upTo(n int) []int {
	items := make([]int, n)
	for i := range items {
		items[i] = i
	}
	return items
}

func numbers(n int) flow.Stream[int] { return op.FromSlice(flow.New(flow.Options{}), upTo(n)) }

func sum(a, b int) int { return a + b }

func same[T any](item T) T { return item }

// failOn returns a function for TryMap that fails on some numbers.
func failOn(bad ...int) func(int) (int, error) {
	return func(n int) (int, error) {
		if slices.Contains(bad, n) {
			return 0, errBad
		}
		return n, nil
	}
}

// inFile gives the number n the origin of line n+1 of a file.
func inFile(in flow.Stream[int], file *flow.File) flow.Stream[int] {
	return located(in, func(n int) flow.Origin { return flow.Origin{File: file, Line: int64(n + 1), Offset: int64(10 * n)} })
}

func located[T any](in flow.Stream[T], origin func(T) flow.Origin) flow.Stream[T] {
	return flow.Serial(in, func(_ context.Context, in, out *flow.Batch[T]) error {
		for _, item := range in.Items {
			out.Items, out.Origins = append(out.Items, item), append(out.Origins, origin(item))
		}
		return nil
	})
}

func collect[T any](t *testing.T, in flow.Stream[T]) []T {
	t.Helper()
	items, err := op.Collect(t.Context(), in)
	expect.NoError(t, err)
	return items
}

// runRounds runs steps over what is new in rounds, and returns what is committed.
func runRounds[A, B any](t *testing.T, state *flowtest.State, rounds [][]A, steps func(flow.Stream[A]) flow.Stream[B]) ([]B, error) {
	var output flowtest.Recorder[B]
	err := state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
		output.Record(steps(flowtest.Rounds[A]{Items: rounds}.Read(p)))
	})
	return output.Items(), err
}

func newState(t *testing.T) *flowtest.State { return &flowtest.State{Dir: t.TempDir()} }
