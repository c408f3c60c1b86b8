package extsort

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
)

type pair struct{ Key, Value string }

// randomPairs returns keys of one of several shapes, with many ties, and values that count up.
func randomPairs(random *rand.Rand, n int) []pair {
	prefix, letters, length := strings.Repeat("p", []int{0, 5, 200}[random.IntN(3)]), []int{1, 2, 26, 255}[random.IntN(4)], 1+random.IntN(20)
	pairs := make([]pair, n)
	for i := range pairs {
		key := []byte(prefix)
		for range random.IntN(length + 1) {
			key = append(key, byte(1+random.IntN(letters)))
		}
		pairs[i] = pair{string(append(key, 0)), strconv.Itoa(i)}
	}
	return pairs
}

func sortedPairs(pairs []pair) []pair {
	return slices.SortedStableFunc(slices.Values(pairs), func(a, b pair) int { return strings.Compare(a.Key, b.Key) })
}

func rowsOf(pairs []pair) (rows Rows) {
	for _, p := range pairs {
		rows.EndKey(append(rows.StartKey(), p.Key...))
		rows.Data = append(rows.Data, p.Value...)
		rows.EndRow()
	}
	return rows
}

func appendPairs(pairs []pair, rows Rows) []pair {
	for i := range rows.Len() {
		key, value := rows.At(i)
		pairs = append(pairs, pair{string(key), string(value)})
	}
	return pairs
}

// build sorts rounds of pairs into a recorder.
func build(p *flow.Pipeline, rounds [][]pair, limit int, output *flowtest.Recorder[pair]) {
	lists := make([][]Rows, len(rounds))
	for i, round := range rounds {
		for some := range slices.Chunk(round, 100) {
			lists[i] = append(lists[i], rowsOf(some))
		}
	}
	s := New(p.Stage("sort"), RowFormat{})
	s.Limit, s.OnCutoff = limit, func(Rows, int) {}
	output.Record(flow.Apply(s.Apply(flowtest.Rounds[Rows]{Items: lists}.Read(p)), func() flow.Step[Rows, pair] {
		return func(_ context.Context, in *flow.Batch[Rows], out *flow.Batch[pair]) error {
			for _, rows := range in.Items {
				out.Items = appendPairs(out.Items, rows)
			}
			return nil
		}
	}))
}

func TestItAgreesWithAStableSortInAnyMemory(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		pairs, limit := randomPairs(random, random.IntN(12_000)), []int{0, 0, 1, 3000}[random.IntN(4)]
		options := flow.Options{Workers: 1 + random.IntN(4), MaxMemory: []int64{0, 1, 100 << 10, 1 << 20}[seed%4]}
		var output flowtest.Recorder[pair]
		p := flow.New(options)
		build(p, [][]pair{pairs}, limit, &output)
		expect.NoError(t, p.Run(t.Context()))
		want := sortedPairs(pairs)
		if limit > 0 {
			want = want[:min(limit, len(want))]
		}
		if !slices.Equal(output.Items(), want) {
			t.Errorf("seed %d: the %d rows are not the %d of a stable sort", seed, len(output.Items()), len(want))
		}
	}
}

func largePairs(n int) []pair {
	random, pairs := rand.New(rand.NewPCG(1, 0)), make([]pair, n)
	for i := range pairs {
		pairs[i] = pair{fmt.Sprintf("%02d", random.IntN(100)), fmt.Sprintf("%02000d", i)}
	}
	return pairs
}

func blobsOf(t *testing.T, state *flowtest.State) []string {
	store, err := checkpoint.Open(state.Dir)
	expect.NoError(t, err)
	defer store.Close()
	names, err := store.Blobs().List(t.Context())
	expect.NoError(t, err)
	return names
}

func TestSavedRunsSurviveEveryCrashAndLeaveNothing(t *testing.T) {
	pairs, options := largePairs(900), flow.Options{MaxMemory: 512 << 10} // which needs more than one pass
	expect.NoError(t, flowtest.EveryCrash(func(state *flowtest.State) error {
		var output flowtest.Recorder[pair]
		sort := func(p *flow.Pipeline) { build(p, slices.Collect(slices.Chunk(pairs, 300)), 0, &output) }
		_ = state.Run(t.Context(), options, sort) // which may crash
		state.CrashAt(0)
		err := state.Run(t.Context(), options, sort)
		if !slices.Equal(output.Items(), sortedPairs(pairs)) {
			t.Errorf("the %d rows are not those of a stable sort", len(output.Items()))
		}
		expect.Equal(t, len(blobsOf(t, state)), 0)
		return err
	}))
}

func TestADamagedRunIsRefused(t *testing.T) {
	state, rounds := &flowtest.State{Dir: t.TempDir()}, slices.Collect(slices.Chunk(largePairs(300), 100))
	var output flowtest.Recorder[pair]
	sort := func(p *flow.Pipeline) { build(p, rounds, 0, &output) }
	for step := 2; ; step += 2 { // until a checkpoint has a run
		state.CrashAt(step)
		if err := state.Run(t.Context(), flow.Options{}, sort); !errors.Is(err, flowtest.ErrCrash) {
			t.Fatalf("got %v, want a crash", err)
		}
		if len(blobsOf(t, state)) > 0 {
			break
		}
	}
	paths, err := filepath.Glob(filepath.Join(state.Dir, "*", blobsOf(t, state)[0]))
	expect.NoError(t, err)
	content, err := os.ReadFile(paths[0])
	expect.NoError(t, err)
	expect.NoError(t, os.WriteFile(paths[0], bytes.Replace(content, []byte("0000"), []byte("0100"), 1), 0o600))
	state.CrashAt(0)
	if err := state.Run(t.Context(), flow.Options{}, sort); !errors.Is(err, checkpoint.ErrDamaged) || len(output.Items()) > 0 {
		t.Errorf("got %v, after %d rows", err, len(output.Items()))
	}
}
