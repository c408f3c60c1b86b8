package operators_test

import (
	"context"
	"slices"
	"testing"

	"github.com/destel/rill"

	"github.com/streamer/streamer/flow"
	op "github.com/streamer/streamer/operators"
)

func triple(n int) int { return 3 * n }
func even(n int) bool  { return n%2 == 0 }

func sumWithOperators(in flow.Stream[int]) (int, error) {
	totals, err := op.Collect(context.Background(), op.Reduce(op.Filter(op.Map(in, triple), even), sum))
	if err != nil {
		return 0, err
	}
	return totals[0], nil
}

// One goroutine for each stage is rill's fastest setting for work this light.
func sumWithRill(items []int) (int, error) {
	tripled := rill.Map(rill.FromSlice(items, nil), 1, func(n int) (int, error) { return triple(n), nil })
	kept := rill.Filter(tripled, 1, func(n int) (bool, error) { return even(n), nil })
	total, _, err := rill.Reduce(kept, 1, func(a, b int) (int, error) { return sum(a, b), nil })
	return total, err
}

func sumWithChannels(items []int, buffer int) (total int) {
	source, tripled, kept := make(chan int, buffer), make(chan int, buffer), make(chan int, buffer)
	go func() {
		defer close(source)
		for _, n := range items {
			source <- n
		}
	}()
	go func() {
		defer close(tripled)
		for n := range source {
			tripled <- triple(n)
		}
	}()
	go func() {
		defer close(kept)
		for n := range tripled {
			if even(n) {
				kept <- n
			}
		}
	}()
	for n := range kept {
		total = sum(total, n)
	}
	return total
}

func BenchmarkMapFilterReduce(b *testing.B) {
	const count = 1_000_000
	items := upTo(count)
	for _, way := range []struct {
		name string
		sum  func() (int, error)
	}{
		{"streamer", func() (int, error) { return sumWithOperators(op.FromSlice(flow.New(flow.Options{}), items)) }},
		{"streamer-iterator", func() (int, error) {
			return sumWithOperators(op.FromSeq(flow.New(flow.Options{}), slices.Values(items)))
		}},
		{"rill", func() (int, error) { return sumWithRill(items) }},
		{"channels", func() (int, error) { return sumWithChannels(items, 0), nil }},
		{"buffered-channels", func() (int, error) { return sumWithChannels(items, 1024), nil }},
	} {
		b.Run(way.name, func(b *testing.B) {
			for b.Loop() {
				if total, err := way.sum(); err != nil || total != 3*(count/2)*(count/2-1) {
					b.Fatal(total, err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/count, "ns/item")
		})
	}
}
