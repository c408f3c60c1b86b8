package operators_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

func TestSourcesConform(t *testing.T) {
	for name, from := range map[string]func(*flow.Pipeline, []string) flow.Stream[string]{
		"FromSlice": func(p *flow.Pipeline, items []string) flow.Stream[string] { return op.FromSlice(p, items) },
		"FromSeq":   func(p *flow.Pipeline, items []string) flow.Stream[string] { return op.FromSeq(p, slices.Values(items)) },
	} {
		t.Run(name, func(t *testing.T) {
			expect.NoError(t, flowtest.TestSource(func() flowtest.Source {
				var items []string
				return flowtest.Source{
					Add:  func(more []string) error { items = append(items, more...); return nil },
					Read: func(p *flow.Pipeline) flow.Stream[string] { return from(p, items) },
				}
			}))
		})
	}
}

func TestChannelsDeliverWithoutWaitingForMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, out, done := make(chan int), make(chan int), make(chan error)
		p := flow.New(flow.Options{})
		op.ToChan(op.Map(op.FromChan(p, in), func(n int) int { return -n }), out)
		go func() { done <- p.Run(t.Context()) }()
		for n := range 5 {
			in <- n
			expect.Equal(t, <-out, -n)
		}
		close(in)
		expect.NoError(t, <-done)
		_, open := <-out
		expect.Equal(t, open, false)
	})
}

func TestManyItemsFromChannel(t *testing.T) {
	in := make(chan int, 100)
	go func() {
		defer close(in)
		for n := range 50_000 {
			in <- n
		}
	}()
	expect.Equal(t, collect(t, op.FromChan(flow.New(flow.Options{}), in)), upTo(50_000))
}

func TestCancelEndsBlockedChannels(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		in := make(chan int, 1)
		in <- 1
		p := flow.New(flow.Options{})
		op.ToChan(op.FromChan(p, in), make(chan int))
		go func() { synctest.Wait(); cancel() }()
		expect.Equal(t, p.Run(ctx), context.Canceled)
	})
}

func TestPanicInIteratorIsAnError(t *testing.T) {
	_, err := op.Count(t.Context(), op.FromSeq(flow.New(flow.Options{}), func(func(int) bool) { panic("oops") }))
	expect.Error(t, err, "panic: oops")
}

func TestToSeqYieldsItemsThenTheError(t *testing.T) {
	var items []int
	var last error
	for item, err := range op.ToSeq(t.Context(), op.TryMap(numbers(9000), failOn(8192))) {
		last = err
		if err == nil {
			items = append(items, item)
		}
	}
	expect.Equal(t, items, upTo(8192))
	expect.Equal(t, errors.Is(last, errBad), true)
}

func TestLeavingToSeqLosesNothing(t *testing.T) {
	store := openStore(t)
	for range 2 {
		for item, err := range op.ToSeq(t.Context(), op.FromSlice(flow.New(flow.Options{Store: store}), upTo(100_000))) {
			expect.NoError(t, err)
			expect.Equal(t, item, 0)
			break
		}
	}
}

func TestForEachStopsAtItsError(t *testing.T) {
	calls := 0
	err := op.ForEach(t.Context(), numbers(100_000), func(n int) error {
		calls++
		_, err := failOn(7)(n)
		return err
	})
	expect.Equal(t, err, errBad)
	expect.Equal(t, calls, 8)
}
