package operators_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

func openStore(t *testing.T) checkpoint.Store {
	store, err := checkpoint.Open(t.TempDir())
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, store.Close()) })
	return store
}

func randomNumbers(count, limit int) []int {
	random, items := rand.New(rand.NewPCG(1, 2)), make([]int, count)
	for i := range items {
		items[i] = random.IntN(limit)
	}
	return items
}

func lastDigit(n int) int { return n % 10 }

func appendTo(all []int, n int) []int { return append(all, n) }

func concat(a, b []int) []int { return append(a, b...) }

// plainFold is what Aggregate must equal.
func plainFold[S any](items []int, add func(S, int) S) (results []op.Keyed[int, S]) {
	for _, n := range items {
		i := slices.IndexFunc(results, func(r op.Keyed[int, S]) bool { return r.Key == lastDigit(n) })
		if i < 0 {
			i, results = len(results), append(results, op.Keyed[int, S]{Key: lastDigit(n)})
		}
		results[i].Value = add(results[i].Value, n)
	}
	return results
}

func TestFoldsEqualAPlainLoopAtAnyWorkerCount(t *testing.T) {
	items := randomNumbers(50_000, 1000)
	addRoot := func(total float64, n int) float64 { return total + math.Sqrt(float64(n)) }
	subtract := func(total, n int) int { return n - total }
	for _, workers := range []int{1, 2, 7} {
		input := func() flow.Stream[int] { return op.FromSlice(flow.New(flow.Options{Workers: workers}), items) }
		expect.Equal(t, collect(t, op.ReduceByKey(input(), lastDigit, sum)), plainFold(items, sum))
		expect.Equal(t, collect(t, op.Aggregate(input(), lastDigit, appendTo, concat)), plainFold(items, appendTo))
		expect.Equal(t, collect(t, op.Aggregate(input(), lastDigit, subtract, nil)), plainFold(items, subtract))
		expect.Equal(t, collect(t, op.Aggregate(input(), lastDigit, addRoot, func(a, b float64) float64 { return a + b })), plainFold(items, addRoot))
		expect.Equal(t, collect(t, op.Reduce(input(), func(_, later int) int { return later })), items[len(items)-1:])
	}
	expect.Equal(t, collect(t, op.Reduce(numbers(0), sum)), nil)
}

func TestManyKeysComeOutInOrderOfFirstAppearance(t *testing.T) {
	items := randomNumbers(100_000, 30_000)
	var keys []int
	var sums []op.Keyed[int, int]
	places := map[int]int{}
	for _, n := range items {
		if _, seen := places[n]; !seen {
			places[n], keys, sums = len(keys), append(keys, n), append(sums, op.Keyed[int, int]{Key: n})
		}
		sums[places[n]].Value += n
	}
	input := func() flow.Stream[int] { return op.FromSlice(flow.New(flow.Options{Workers: 3}), items) }
	expect.Equal(t, collect(t, op.Distinct(input())), keys)
	expect.Equal(t, collect(t, op.ReduceByKey(input(), same, sum)), sums)
	expect.Equal(t, collect(t, op.Aggregate(input(), same, sum, nil)), sums)
}

func TestAggregateEmitsCopiesOfWhatChanged(t *testing.T) {
	tally := func(counts map[int]int, n int) map[int]int {
		if counts == nil {
			counts = map[int]int{}
		}
		counts[n]++
		return counts
	}
	type row = op.Keyed[int, map[int]int]
	got, err := runRounds(t, newState(t), [][]int{{1, 2}, {12}, {1}}, func(in flow.Stream[int]) flow.Stream[row] {
		return op.Aggregate(in, lastDigit, tally, nil)
	})
	expect.NoError(t, err)
	expect.Equal(t, fmt.Sprint(got), "[{1 map[1:1]} {2 map[2:1]} {2 map[2:1 12:1]} {1 map[1:2]}]")
}

func text[T any](in flow.Stream[T]) flow.Stream[string] {
	return op.Map(in, func(item T) string { return fmt.Sprint(item) })
}

func TestStateSurvivesEveryCrash(t *testing.T) {
	items := randomNumbers(90, 40)
	for i := range items {
		items[i] += i // roughly ascending, as times are
	}
	rounds := slices.Collect(slices.Chunk(items, 30))
	everyThird := func(count *int, n int, emit func(int)) error {
		*count = (*count + 1) % 3
		if *count == 0 {
			emit(n)
		}
		return nil
	}
	type (
		in  = flow.Stream[int]
		out = flow.Stream[string]
	)
	for name, steps := range map[string]func(in) out{
		"Skip":      func(s in) out { return text(op.Skip(op.Skip(s, 20), 20)) },
		"Distinct":  func(s in) out { return text(op.Distinct(s)) },
		"Reduce":    func(s in) out { return text(op.Reduce(s, sum)) },
		"Aggregate": func(s in) out { return text(op.Aggregate(s, lastDigit, appendTo, concat)) },
		"Process":   func(s in) out { return text(op.Process(s, lastDigit, everyThird)) },
		"Window": func(s in) out {
			return text(op.Window(s, op.Windows{Size: 20 * time.Second, Slide: 10 * time.Second, Lateness: 40 * time.Second}, second, lastDigit, appendTo))
		},
	} {
		t.Run(name, func(t *testing.T) {
			want, err := runRounds(t, newState(t), rounds, steps)
			expect.NoError(t, err)
			expect.Equal(t, len(want) > 2, true)
			expect.NoError(t, flowtest.EveryCrash(func(state *flowtest.State) error {
				var output flowtest.Recorder[string]
				build := func(p *flow.Pipeline) { output.Record(steps(flowtest.Rounds[int]{Items: rounds}.Read(p))) }
				err := state.Run(t.Context(), flow.Options{}, build)
				if errors.Is(err, flowtest.ErrCrash) {
					err = state.Run(t.Context(), flow.Options{}, build)
				}
				if got := output.Items(); err == nil && !slices.Equal(got, want) {
					return fmt.Errorf("got %v\nwant %v", got, want)
				}
				return err
			}))
		})
	}
}

func TestTakeRemembersItsCount(t *testing.T) {
	state, rounds := newState(t), [][]int{{1, 2}, {3, 4}, {5}}
	take := func(n int) func(flow.Stream[int]) flow.Stream[int] {
		return func(in flow.Stream[int]) flow.Stream[int] { return op.Take(in, n) }
	}
	for i, want := range [][]int{{1, 2}, {3}, nil} {
		got, err := runRounds(t, state, rounds[:i+1], take(3))
		expect.NoError(t, err)
		expect.Equal(t, got, want)
	}
	_, err := runRounds(t, state, rounds, take(4))
	expect.Error(t, err, "take 3", "take 4", "Named")
}

func TestNamedStateOutlivesChangesToThePipeline(t *testing.T) {
	state, rounds := newState(t), [][]int{{1, 2}, {2, 3, 13}}
	_, err := runRounds(t, state, rounds[:1], func(in flow.Stream[int]) flow.Stream[int] { return op.Distinct(in, op.Named("ids")) })
	expect.NoError(t, err)
	got, err := runRounds(t, state, rounds, func(in flow.Stream[int]) flow.Stream[int] {
		return op.Distinct(op.DistinctBy(in, lastDigit), op.Named("ids"))
	})
	expect.NoError(t, err)
	expect.Equal(t, got, []int{3})

	_, err = runRounds(t, state, rounds, func(in flow.Stream[int]) flow.Stream[int] { return op.DistinctBy(in, strconv.Itoa, op.Named("ids")) })
	expect.Error(t, err, `step "ids"`, "by int", "by string")
}

func TestOddKeysRoundTripOrAreRefused(t *testing.T) {
	odd := []string{"", "\xff", "\xfe", strings.Repeat("k", 50_000)}
	state, distinct := newState(t), func(in flow.Stream[string]) flow.Stream[string] { return op.Distinct(in) }
	for i, want := range [][]string{odd, {"\ufffd"}} {
		got, err := runRounds(t, state, [][]string{odd, append(odd, "\ufffd")}[:i+1], distinct)
		expect.NoError(t, err)
		expect.Equal(t, got, want)
	}

	_, err := runRounds(t, newState(t), [][]float64{{math.NaN()}}, func(in flow.Stream[float64]) flow.Stream[float64] { return op.Distinct(in) })
	expect.Error(t, err, `step "distinct"`, "NaN")

	type hidden struct{ n int }
	steps := func(in flow.Stream[int]) flow.Stream[int] {
		return op.DistinctBy(in, func(n int) hidden { return hidden{n} })
	}
	_, err = runRounds(t, newState(t), nil, steps)
	expect.Error(t, err, `step "distinct"`, "field n", "unexported")
	expect.Equal(t, collect(t, steps(numbers(3))), upTo(3)) // without a store, any type will do
}

// spyStore counts the bytes of operator state in each save.
type spyStore struct {
	checkpoint.Store
	bytes []int
}

func (s *spyStore) Save(ctx context.Context, delta checkpoint.Delta) error {
	if changes := delta["stage/sums"]; changes != nil {
		bytes := 0
		for _, value := range changes.Values {
			bytes += len(value)
		}
		s.bytes = append(s.bytes, bytes)
	}
	return s.Store.Save(ctx, delta)
}

func TestOnlyChangedKeysAreSaved(t *testing.T) {
	store := &spyStore{Store: openStore(t)}
	in := flowtest.Rounds[int]{Items: [][]int{upTo(1000), {5, 6, 5}, {7}}}.Read(flow.New(flow.Options{Store: store}))
	collect(t, op.ReduceByKey(in, same, sum, op.Named("sums")))
	if saved := store.bytes[1:]; len(saved) != 3 || saved[0] < 5000 || saved[1] > 500 || saved[2] > 500 {
		t.Errorf("the saves have %v bytes", saved)
	}
}

func TestStateThatCannotGoToDiskFailsAtMaxMemory(t *testing.T) {
	limited := func() flow.Stream[int] {
		return op.FromSlice(flow.New(flow.Options{MaxMemory: 1 << 20}), upTo(300_000))
	}
	type hidden struct{ n int }
	_, err := op.Count(t.Context(), op.DistinctBy(limited(), func(n int) hidden { return hidden{n} }, op.Named("many keys")))
	expect.Error(t, err, `"many keys"`, "only 1 MiB")
	_, err = op.Count(t.Context(), op.Aggregate(limited(), func(int) bool { return true }, appendTo, concat, op.Named("one large key")))
	expect.Error(t, err, `"one large key"`, "only 1 MiB")

	// Each key is opened by one item and closed by a later one, often in another batch.
	count, err := op.Count(t.Context(), op.Process(limited(), func(n int) int { return n/6000*3000 + n%3000 }, func(open *bool, n int, emit func(int)) error {
		*open = !*open
		if !*open {
			emit(n)
		}
		return nil
	}))
	expect.NoError(t, err)
	expect.Equal(t, count, 150_000)
}

func TestStateDoesNotPinItsInput(t *testing.T) {
	block := strings.Repeat("word ", 1000)
	results := collect(t, op.ReduceByKey(op.FromSlice(flow.New(flow.Options{}), []string{block[:4]}), same, func(a, _ string) string { return a }))
	for _, kept := range []string{results[0].Key, results[0].Value} {
		expect.Equal(t, kept, "word")
		expect.Equal(t, unsafe.StringData(kept) != unsafe.StringData(block), true)
	}
}

func TestNoValueGivenToACallbackIsOverwritten(t *testing.T) {
	var kept [][]string
	words := op.FlatMap(numbers(50_000), func(n int) []string { return []string{strconv.Itoa(n)} })
	groups := op.Filter(op.Batch(op.Skip(op.Distinct(words), 0), 7), func([]string) bool { return true })
	expect.NoError(t, op.ForEach(t.Context(), op.Throttle(groups, 1e9, time.Second), func(group []string) error {
		kept = append(kept, group)
		return nil
	}))
	all := slices.Concat(kept...)
	expect.Equal(t, len(all), 50_000)
	for n, word := range all {
		expect.Equal(t, word, strconv.Itoa(n))
	}
}

func TestPerFileCarriesOnAfterARestart(t *testing.T) {
	type line struct {
		id, path string
		offset   int64
		text     string
	}
	steps := func(in flow.Stream[line]) flow.Stream[string] {
		files := map[[2]string]*flow.File{}
		in = located(in, func(l line) flow.Origin {
			key := [2]string{l.id, l.path}
			if files[key] == nil {
				files[key] = &flow.File{ID: l.id, Path: l.path}
			}
			return flow.Origin{File: files[key], Offset: l.offset}
		})
		return op.PerFile(in, func(header *string, l op.Indexed[line], emit func(string)) error {
			if l.Index == 0 {
				*header = l.Item.text
			} else {
				emit(fmt.Sprint(*header, l.Index, l.Item.text))
			}
			return nil
		})
	}
	state := newState(t)
	rounds := [][]line{
		{{"1", "a", 0, "A"}, {"1", "a", 2, "x"}, {"", "b", 0, "B"}, {"", "c", 0, "C"}, {"", "c", 2, "x"}},
		// a is renamed and has a successor, b has grown, c is replaced.
		{{"1", "a.1", 4, "y"}, {"2", "a", 0, "D"}, {"2", "a", 2, "x"}, {"", "b", 2, "x"}, {"", "c", 0, "E"}, {"", "c", 2, "x"}},
	}
	for i, want := range [][]string{{"A1x", "C1x"}, {"A2y", "D1x", "B1x", "E1x"}} {
		got, err := runRounds(t, state, rounds[:i+1], steps)
		expect.NoError(t, err)
		expect.Equal(t, got, want)
	}
}
