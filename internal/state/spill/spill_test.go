package spill_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/state/spill"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

// withTable runs a pipeline that calls use once for each round, before a checkpoint.
func withTable(t *testing.T, options flow.Options, rounds int, use func(*spill.Table) error) error {
	options.Store = withoutProgress{options.Store}
	p := flow.New(options)
	table := spill.NewTable(p.Stage("step"), "keys")
	in := flowtest.Rounds[int]{Items: slices.Repeat([][]int{{1}}, rounds)}.Read(p)
	new(flowtest.Recorder[int]).Record(flow.Serial(in, func(_ context.Context, in, _ *flow.Batch[int]) error {
		if in.Barrier != nil {
			return table.Save(in.Barrier)
		}
		return cmp.Or(table.Flush(), use(table))
	}))
	return p.Run(t.Context())
}

// withoutProgress is a store whose sources start anew in each run.
type withoutProgress struct{ checkpoint.Store }

func (s withoutProgress) Save(ctx context.Context, delta checkpoint.Delta) error {
	delete(delta, "positions")
	return s.Store.Save(ctx, delta)
}

type modelKey struct {
	section int64
	key     string
}

// A model is what a table should hold.
type model struct {
	*rand.Rand
	values map[modelKey]string
	floor  int64
}

func (m *model) key() []byte { return fmt.Append(nil, "key", m.IntN(2000))[3*m.IntN(2):] }

func (m *model) change(table *spill.Table) {
	for range 1 << m.IntN(13) {
		section, key, value := m.floor+m.Int64N(3), m.key(), strings.Repeat(fmt.Sprint(m.IntN(10)), m.IntN(1<<m.IntN(9)))
		switch k := (modelKey{section, string(key)}); m.IntN(4) {
		case 0:
			table.Delete(section, key)
			delete(m.values, k)
		case 1:
			table.Append(section, key, []byte(value))
			m.values[k] += value
		default:
			table.Put(section, key, []byte(value))
			m.values[k] = value
		}
	}
	if m.IntN(10) == 0 {
		m.floor++
		table.DropBefore(m.floor)
		maps.DeleteFunc(m.values, func(k modelKey, _ string) bool { return k.section < m.floor })
	}
}

func (m *model) check(table *spill.Table) error {
	scanned := map[modelKey]string{}
	err := table.Scan(math.MinInt64, math.MaxInt64, func(section int64, key, value []byte) error {
		scanned[modelKey{section, string(key)}] += string(value)
		return nil
	})
	if err != nil || !maps.Equal(scanned, m.values) {
		return cmp.Or(err, fmt.Errorf("a scan gives %d keys, not these %d", len(scanned), len(m.values)))
	}
	section, keys, found := m.floor+m.Int64N(3), make([][]byte, 300), map[int]string{}
	for i := range keys {
		keys[i] = m.key()
	}
	err = table.Find(section, keys, func(i int, value []byte) { found[i] += string(value) })
	for i, key := range keys {
		want, has := m.values[modelKey{section, string(key)}]
		if got, ok := found[i]; err == nil && (got != want || ok != has) {
			return fmt.Errorf("%q is %q, %v, not %q, %v", key, got, ok, want, has)
		}
	}
	return err
}

func TestATableEqualsAMapThroughRestarts(t *testing.T) {
	dir, server := t.TempDir(), natstest.Start(t)
	for name, open := range map[string]func() (checkpoint.Store, error){
		"local": func() (checkpoint.Store, error) { return checkpoint.Open(dir) },
		"NATS": func() (checkpoint.Store, error) {
			return nats.OpenStore(t.Context(), server.URL+"/state", nats.StoreOptions{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			m, rounds := model{Rand: rand.New(rand.NewPCG(1, 2)), values: map[modelKey]string{}, floor: -2}, 0
			for range 4 {
				store, err := open()
				expect.NoError(t, err)
				expect.NoError(t, withTable(t, flow.Options{Store: store, MaxMemory: 1}, 12, func(table *spill.Table) error {
					rounds++
					defer m.change(table)
					return m.check(table)
				}))
				expect.NoError(t, store.Close())
			}
			expect.Equal(t, rounds, 48)
		})
	}
}

func fill(table *spill.Table) error {
	for i := range 20_000 {
		table.Put(0, fmt.Append(nil, i), []byte("value"))
	}
	return nil
}

func TestDamageToARunIsReported(t *testing.T) {
	for _, damage := range []func([]byte) []byte{
		func(run []byte) []byte { run[100] ^= 1; return run },
		func(run []byte) []byte { run[len(run)-100] ^= 1; return run },
		func(run []byte) []byte { return run[:len(run)/2] },
	} {
		dir := t.TempDir()
		store, err := checkpoint.Open(dir)
		expect.NoError(t, err)
		expect.NoError(t, withTable(t, flow.Options{Store: store}, 1, fill))
		runs, _ := filepath.Glob(filepath.Join(dir, "blobs", "run-*"))
		expect.Equal(t, len(runs), 1)
		run, err := os.ReadFile(runs[0])
		expect.NoError(t, errors.Join(err, os.WriteFile(runs[0], damage(run), 0o600)))
		err = withTable(t, flow.Options{Store: store}, 1, func(table *spill.Table) error {
			return table.Scan(0, 0, func(int64, []byte, []byte) error { return nil })
		})
		expect.Equal(t, errors.Is(err, checkpoint.ErrDamaged), true)
		expect.NoError(t, store.Close())
	}
}

func TestAClearedTableLeavesNoBlobs(t *testing.T) {
	store, err := checkpoint.Open(t.TempDir())
	expect.NoError(t, err)
	defer store.Close()
	expect.NoError(t, withTable(t, flow.Options{Store: store}, 3, fill))
	expect.NoError(t, withTable(t, flow.Options{Store: store}, 1, func(table *spill.Table) error {
		table.Clear()
		return nil
	}))
	names, err := store.Blobs().List(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, len(names), 0)
}

func TestASorterIsAStableSort(t *testing.T) {
	type item struct {
		spill.Place
		key, value string
	}
	random := rand.New(rand.NewPCG(3, 4))
	sorter := spill.NewSorter(flow.New(flow.Options{MaxMemory: 1}).Stage("step"))
	for _, count := range []int{0, 1, 30, 1000, 40_000} {
		var want, got []item
		for i := range count {
			rank := []uint64{random.Uint64(), random.Uint64N(50), math.MaxUint64}[random.IntN(3)]
			section := []int64{math.MinInt64, -1, 0, math.MaxInt64}[random.IntN(4)]
			it := item{spill.Place{Section: section, Rank: rank}, strings.Repeat("k", random.IntN(3)), fmt.Sprint(i)}
			sorter.Add(it.Place, []byte(it.key), []byte(it.value))
			want = append(want, it)
		}
		slices.SortStableFunc(want, func(x, y item) int {
			return cmp.Or(cmp.Compare(x.Section, y.Section), cmp.Compare(x.Rank, y.Rank), cmp.Compare(x.key, y.key))
		})
		expect.NoError(t, sorter.Each(func(at spill.Place, key, value []byte) error {
			got = append(got, item{at, string(key), string(value)})
			return nil
		}))
		expect.Equal(t, slices.Equal(got, want), true)
	}
}
