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
	"testing/synctest"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

// A sided event is on one side of a join, some seconds after 2000 began.
type sided struct {
	Right       bool
	ID, Key, At int
	Pad         string
}

func (e sided) key() int { return e.Key }
func (e sided) time() time.Time {
	return time.Date(2000, 1, 1, 0, 0, e.At, 0, time.UTC)
}

type sidedOn = op.On[sided, sided, int]

func within(from, to int, keep op.Keep) sidedOn {
	return sidedOn{
		LeftKey: sided.key, RightKey: sided.key, LeftTime: sided.time, RightTime: sided.time,
		From: time.Duration(from) * time.Second, To: time.Duration(to) * time.Second, Keep: keep,
	}
}

// joinSides describes each pair by its ids. 0 is no match.
func joinSides(in flow.Stream[sided], on sidedOn) flow.Stream[string] {
	left, right := op.Filter(in, func(e sided) bool { return !e.Right }), op.Filter(in, func(e sided) bool { return e.Right })
	return op.Map(op.Join(left, right, on), func(p op.Pair[sided, sided]) string { return fmt.Sprint(p.Left.ID, p.Right.ID) })
}

// joinByLoops is the definition of joinSides.
func joinByLoops(events []sided, on sidedOn) (pairs []string) {
	rights := map[int][]sided{}
	for _, e := range events {
		if e.Right {
			rights[e.Key] = append(rights[e.Key], e)
		}
	}
	for _, l := range events {
		matched := l.Right
		for _, r := range rights[l.Key] {
			if after := time.Duration(r.At-l.At) * time.Second; !l.Right && (on.LeftTime == nil || on.From <= after && after <= on.To) {
				if matched = true; on.Keep != op.KeepUnmatched {
					pairs = append(pairs, fmt.Sprint(l.ID, r.ID))
				}
			}
		}
		if !matched && on.Keep != op.KeepMatched {
			pairs = append(pairs, fmt.Sprint(l.ID, 0))
		}
	}
	return inOrder(pairs)
}

func inOrder(texts []string) []string { return slices.Sorted(slices.Values(texts)) }

// disordered returns events a second apart, each delayed by less than a number of seconds.
func disordered(random *rand.Rand, n, keys, delay int, pad string) []sided {
	events := make([]sided, n)
	for i := range events {
		events[i] = sided{random.IntN(2) == 0, i + 1, random.IntN(keys), i - random.IntN(delay), pad}
	}
	return events
}

func TestJoinAgreesWithNestedLoopsThroughCrashes(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		from := random.IntN(40) - 30
		on := within(from, from+random.IntN(40), op.Keep(seed%3))
		on.Lateness, on.Retention = 50*time.Second, time.Second
		if seed%4 == 3 {
			on = sidedOn{LeftKey: sided.key, RightKey: sided.key, Keep: on.Keep}
		}
		// The events are large and the memory small, so that they go to the store and come back.
		events := disordered(random, 900, 5+random.IntN(100), 50, strings.Repeat("x", 300))
		rounds := flowtest.Rounds[sided]{Items: slices.Collect(slices.Chunk(events, 60+random.IntN(100)))}
		var output flowtest.Recorder[string]
		state, err := newState(t), flowtest.ErrCrash
		for errors.Is(err, flowtest.ErrCrash) {
			state.CrashAt(3 + random.IntN(15))
			err = state.Run(t.Context(), flow.Options{MaxMemory: 1 << 20}, func(p *flow.Pipeline) { output.Record(joinSides(rounds.Read(p), on)) })
		}
		expect.NoError(t, err)
		if got, want := inOrder(output.Items()), joinByLoops(events, on); !slices.Equal(got, want) {
			t.Fatalf("seed %d: %d pairs, want %d", seed, len(got), len(want))
		}
	}
}

func TestABacklogOfOneSideDoesNotFillTheMemory(t *testing.T) {
	events := disordered(rand.New(rand.NewPCG(1, 0)), 160_000, 4000, 10, strings.Repeat("x", 100))
	slices.SortStableFunc(events, func(a, b sided) int { return strings.Compare(fmt.Sprint(a.Right), fmt.Sprint(b.Right)) })
	on := within(-200, 200, op.KeepAll)
	want, options := joinByLoops(events, on), flow.Options{MaxMemory: 12 << 20}
	expect.Equal(t, inOrder(collect(t, joinSides(op.FromSlice(flow.New(options), events), on))), want)

	var output flowtest.Recorder[string]
	expect.NoError(t, newState(t).Run(t.Context(), options, func(p *flow.Pipeline) { output.Record(joinSides(op.FromSlice(p, events), on)) }))
	expect.Equal(t, inOrder(output.Items()), want)
}

func TestJoinForgetsWhatIsPastItsRetention(t *testing.T) {
	on := within(0, 10, op.KeepMatched)
	on.Retention = time.Minute
	events := disordered(rand.New(rand.NewPCG(1, 0)), 20_000, 200, 1, strings.Repeat("x", 100))
	rounds := append(slices.Collect(slices.Chunk(events, 2000)), []sided{{ID: -1, At: 15_000}})
	store, err := checkpoint.Open(t.TempDir())
	expect.NoError(t, err)
	defer store.Close()
	p := flow.New(flow.Options{Store: store})
	var rejects []flow.Reject
	op.ToSlice(p.Rejects(), &rejects)
	expect.Equal(t, inOrder(collect(t, joinSides(flowtest.Rounds[sided]{Items: rounds}.Read(p), on))), joinByLoops(events, on))
	if len(rejects) != 1 || !errors.Is(rejects[0], op.ErrLate) {
		t.Fatalf("rejects: %v", rejects)
	}
	saved := 0
	expect.NoError(t, store.Scan(t.Context(), "stage/join", func(_ string, value []byte) error {
		saved += len(value)
		return nil
	}))
	if saved == 0 || saved > 200_000 {
		t.Fatalf("the state has %d bytes", saved)
	}
}

func TestAnUnmatchedItemIsEmittedWhenTheStreamsAreIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		input, p := make(chan sided), flow.New(flow.Options{})
		var output flowtest.Recorder[string]
		var rejects flowtest.Recorder[flow.Reject]
		output.Record(joinSides(op.WatchChan(p, input), within(0, 600, op.KeepAll)))
		rejects.Record(p.Rejects())
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- p.Run(ctx) }()
		after := func(seconds time.Duration, want ...string) {
			t.Helper()
			time.Sleep(seconds * time.Second)
			expect.Equal(t, output.Items(), want)
		}
		input <- sided{ID: 1, Key: 1}
		input <- sided{ID: 2, Key: 2}
		input <- sided{Right: true, ID: 3, Key: 2}
		after(599, "2 3")
		after(2, "2 3", "1 0")
		input <- sided{Right: true, ID: 4, Key: 1, At: 5} // it is too late to take "1 0" back
		input <- sided{Right: true, ID: 5, Key: 2, At: 5}
		after(1, "2 3", "1 0", "2 5")
		stop()
		expect.NoError(t, <-done)
		if late := rejects.Items(); len(late) != 1 || !errors.Is(late[0], op.ErrLate) {
			t.Errorf("rejects: %v", late)
		}
		if count := p.Stats.Checkpoints.Load(); count > 30 {
			t.Errorf("%d checkpoints", count)
		}
	})
}

func TestAKeyWithManyMatchesComesInBoundedBatches(t *testing.T) {
	p := flow.New(flow.Options{})
	zero := func(int) int { return 0 }
	pairs := op.Join(op.FromSlice(p, upTo(700)), op.FromSlice(p, upTo(700)), op.On[int, int, int]{LeftKey: zero, RightKey: zero})
	count, err := op.Count(t.Context(), flow.Serial(pairs, func(_ context.Context, in, out *flow.Batch[op.Pair[int, int]]) error {
		if out.Items = in.Items; len(in.Items) > 20_000 {
			return fmt.Errorf("a batch of %d", len(in.Items))
		}
		return nil
	}))
	expect.NoError(t, err)
	expect.Equal(t, count, 700*700)
}

func TestJoinRefusesWhatItCannotDo(t *testing.T) {
	for want, on := range map[string]sidedOn{
		"both LeftKey and RightKey":   {LeftKey: sided.key},
		"both LeftTime and RightTime": {LeftKey: sided.key, RightKey: sided.key, To: time.Second},
		"how long a match can take":   {LeftKey: sided.key, RightKey: sided.key, Keep: op.KeepAll},
		"from earlier to later":       within(1, 0, op.KeepMatched),
	} {
		_, err := op.Count(t.Context(), joinSides(op.WatchChan(flow.New(flow.Options{}), make(chan sided)), on))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheWaitingItemsOfAJoinMayGainAField(t *testing.T) {
	type before struct{ Key, N int }
	type after struct{ Added, N, Key int }
	state := newState(t)
	var output flowtest.Recorder[op.Pair[after, int]]
	expect.NoError(t, state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
		on := op.On[before, int, int]{LeftKey: func(b before) int { return b.Key }, RightKey: same[int]}
		left, right := op.FromSlice(p, []before{{1, 2}}, op.Named("left")), op.FromSlice(p, []int{}, op.Named("right"))
		new(flowtest.Recorder[op.Pair[before, int]]).Record(op.Join(left, right, on, op.Named("pairs")))
	}))
	expect.NoError(t, state.Run(t.Context(), flow.Options{}, func(p *flow.Pipeline) {
		on := op.On[after, int, int]{LeftKey: func(a after) int { return a.Key }, RightKey: same[int]}
		left, right := op.FromSlice(p, []after{{}}, op.Named("left")), op.FromSlice(p, []int{1}, op.Named("right"))
		output.Record(op.Join(left, right, on, op.Named("pairs")))
	}))
	expect.Equal(t, output.Items(), []op.Pair[after, int]{{after{N: 2, Key: 1}, 1, true}})
}

func TestLookup(t *testing.T) {
	lookUp := func(rows ...string) ([]op.Pair[int, string], error) {
		table := func(p *flow.Pipeline) flow.Stream[string] { return op.FromSlice(p, rows) }
		return op.Collect(t.Context(), op.Lookup(numbers(3), same, table, func(row string) int { return len(row) }))
	}
	pairs, err := lookUp("ab", "")
	expect.NoError(t, err)
	expect.Equal(t, pairs, []op.Pair[int, string]{{0, "", true}, {1, "", false}, {2, "ab", true}})
	if _, err := lookUp("a", "b"); err == nil || !strings.Contains(err.Error(), "the same key") {
		t.Fatalf("a repeated key: %v", err)
	}
}

func TestSortIsStableThroughCrashes(t *testing.T) {
	byKey := func(a, b sided) int { return cmp.Compare(a.Key, b.Key) }
	events := disordered(rand.New(rand.NewPCG(1, 0)), 20_000, 10, 1, "")
	expect.Equal(t, collect(t, op.Sort(op.FromSlice(flow.New(flow.Options{}), events), byKey)), slices.SortedStableFunc(slices.Values(events), byKey))

	events = events[:30]
	expect.NoError(t, flowtest.EveryCrash(func(state *flowtest.State) error {
		var output flowtest.Recorder[sided]
		build := func(p *flow.Pipeline) {
			output.Record(op.Sort(flowtest.Rounds[sided]{Items: slices.Collect(slices.Chunk(events, 10))}.Read(p), byKey))
		}
		_ = state.Run(t.Context(), flow.Options{}, build) // which may crash
		state.CrashAt(0)
		if err := state.Run(t.Context(), flow.Options{}, build); err != nil {
			return err
		}
		expect.Equal(t, output.Items(), slices.SortedStableFunc(slices.Values(events), byKey))
		return nil
	}))
}

func TestDistinctWithinAgreesWithALoopThroughCrashes(t *testing.T) {
	events := disordered(rand.New(rand.NewPCG(1, 0)), 400, 20, 100, "")
	var want []sided
	for _, e := range events {
		if !slices.ContainsFunc(want, func(kept sided) bool { return kept.Key == e.Key && max(kept.At-e.At, e.At-kept.At) < 30 }) {
			want = append(want, e)
		}
	}
	expect.NoError(t, flowtest.EveryCrash(func(state *flowtest.State) error {
		var output flowtest.Recorder[sided]
		build := func(p *flow.Pipeline) {
			in := flowtest.Rounds[sided]{Items: slices.Collect(slices.Chunk(events, 150))}.Read(p)
			output.Record(op.DistinctWithin(in, 30*time.Second, sided.time, sided.key))
		}
		_ = state.Run(t.Context(), flow.Options{}, build) // which may crash
		state.CrashAt(0)
		err := state.Run(t.Context(), flow.Options{}, build)
		expect.Equal(t, output.Items(), want)
		return err
	}))
}
