package operators_test

import (
	"slices"
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

// runEach builds one branch for each input, in order, and returns what each gave.
func runEach(t *testing.T, store checkpoint.Store, branch func(*flow.Pipeline, []int) flow.Stream[int], inputs ...[]int) ([][]int, error) {
	p, results := flow.New(flow.Options{Store: store}), make([][]int, len(inputs))
	for i, input := range inputs {
		op.ToSlice(branch(p, input), &results[i])
	}
	return results, p.Run(t.Context())
}

func TestSlicesAndTheirOperatorsKeepTheirStateInAnyOrder(t *testing.T) {
	store := openStore(t)
	distinct := func(p *flow.Pipeline, items []int) flow.Stream[int] { return op.Distinct(op.FromSlice(p, items)) }
	for _, run := range []struct{ inputs, want [][]int }{
		{[][]int{{1, 2, 3}, {1, 7}}, [][]int{{1, 2, 3}, {1, 7}}},
		{[][]int{{1, 7, 7, 2}, {1, 2, 3, 2, 7}}, [][]int{{2}, {7}}},                 // swapped
		{[][]int{{2, 9}, {1, 7, 7, 2}, {1, 2, 3, 2, 7}}, [][]int{{2, 9}, nil, nil}}, // one added
		{[][]int{{1, 2, 3, 2, 7, 3, 9}}, [][]int{{9}}},                              // two removed
	} {
		got, err := runEach(t, store, distinct, run.inputs...)
		expect.NoError(t, err)
		expect.Equal(t, got, run.want)
	}
}

func TestSwappedSourcesAreRefusedWhileTheirStepsHaveNoIdentity(t *testing.T) {
	store, a, b := openStore(t), []int{1, 2}, []int{3}
	distinct := func(p *flow.Pipeline, items []int) flow.Stream[int] { return op.Distinct(op.FromSlice(p, items)) }
	_, err := runEach(t, store, distinct, a, b)
	expect.NoError(t, err)
	withoutIdentities := checkpoint.Delta{}
	withoutIdentities.Clear("identities")
	expect.NoError(t, store.Save(t.Context(), withoutIdentities))

	_, err = runEach(t, store, distinct, b, a)
	expect.Error(t, err, "run once with the sources in their earlier order")
	_, err = runEach(t, store, distinct, a, b)
	expect.NoError(t, err)
	got, err := runEach(t, store, distinct, append(b, 3, 1), append(a, 1, 3))
	expect.NoError(t, err)
	expect.Equal(t, got, [][]int{{1}, {3}})
}

func TestIteratorsThatChangePlacesAreRefusedUnlessNamed(t *testing.T) {
	store, a, b := openStore(t), []int{1, 2, 3}, []int{7, 8, 9, 10}
	unnamed := func(p *flow.Pipeline, items []int) flow.Stream[int] { return op.FromSeq(p, slices.Values(items)) }
	_, err := runEach(t, store, unnamed, a, b)
	expect.NoError(t, err)
	got, err := runEach(t, store, unnamed, b, a)
	expect.Error(t, err, "not those that were read before", "Named")
	expect.Equal(t, got, [][]int{nil, nil})
	_, err = runEach(t, store, unnamed, b)
	expect.Error(t, err, "cannot be told apart", "iterator#2")

	got, err = runEach(t, store, func(p *flow.Pipeline, items []int) flow.Stream[int] {
		return op.FromSeq(p, slices.Values(items), op.Named("iterator#2"))
	}, append(b, 11))
	expect.NoError(t, err)
	expect.Equal(t, got, [][]int{{11}})
}

func TestAPositionWithoutAFingerprintResumes(t *testing.T) {
	store, old := openStore(t), checkpoint.Delta{}
	old.Put("positions", "slice", []byte("2"))
	old.Put("positions", "slice#2", []byte("1"))
	expect.NoError(t, store.Save(t.Context(), old))
	got, err := runEach(t, store, func(p *flow.Pipeline, items []int) flow.Stream[int] { return op.FromSlice(p, items) }, []int{1, 2, 3}, []int{4, 5})
	expect.NoError(t, err)
	expect.Equal(t, got, [][]int{{3}, {5}})
}

func TestAnOperatorAddedBeforeItsLookalikeIsRefused(t *testing.T) {
	state, rounds := newState(t), [][]int{{1, 2}, {2, 3}}
	_, err := runRounds(t, state, rounds[:1], func(in flow.Stream[int]) flow.Stream[int] { return op.Distinct(in) })
	expect.NoError(t, err)
	_, err = runRounds(t, state, rounds, func(in flow.Stream[int]) flow.Stream[int] { return op.Distinct(op.DistinctBy(in, lastDigit)) })
	expect.Error(t, err, `2 "distinct" stages that cannot be told apart`)

	// One with other types is no lookalike.
	got, err := runRounds(t, state, rounds, func(in flow.Stream[int]) flow.Stream[int] {
		return op.Distinct(op.DistinctBy(in, func(n int) uint8 { return uint8(n) }))
	})
	expect.NoError(t, err)
	expect.Equal(t, got, []int{3})
}
