package flow_test

import (
	"context"
	"errors"
	"io"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// Most tests here run under synctest, which fails if a goroutine is left behind.

func TestAFailureAnywhereEndsTheRun(t *testing.T) {
	failures := map[string]func() error{
		"boom":        func() error { return errBoom },
		"panic: oops": func() error { panic("oops") },
		"Goexit":      func() error { runtime.Goexit(); return nil },
	}
	places := []string{"source", "parallel", "serial", "pipe", "write", "prepare", "flush", "commit", "after commit"}
	for message, fail := range failures {
		for _, place := range places {
			t.Run(place+" "+message, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var visits, closed atomic.Int32
					at := func(here string) error {
						if here == place && visits.Add(1) == 3 {
							return fail()
						}
						return nil
					}
					p := flow.New(flow.Options{Workers: 3})
					in := flow.Merge(endless(p, counting(0, math.MaxInt)), endless(p, func(context.Context, []byte, *emitter) error {
						return errors.Join(at("source"), at("source"), at("source"))
					}))
					in = inParallel(in, passing(func(*batch) error { time.Sleep(100 * time.Millisecond); return at("parallel") }))
					in = flow.Pipe(in, func(_ context.Context, _ *batch, emit func(batch) error) error {
						return errors.Join(emit(batch{Items: []int{1}}), at("pipe"))
					})
					in = flow.Serial(in, passing(func(b *batch) error {
						if b.Barrier != nil {
							b.Barrier.AfterCommit(func(context.Context) error { return at("after commit") })
						}
						return at("serial")
					}))
					probe(func(_ context.Context, phase string) error {
						if phase == "close" {
							closed.Add(1)
						}
						return at(phase)
					}).attach(in)
					ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
					defer cancel()
					expect.Error(t, p.Run(ctx), message)
					expect.Equal(t, closed.Load(), 1)
				})
			})
		}
	}
}

func TestPanicsOutsideTheWorkersAreErrorsToo(t *testing.T) {
	for _, place := range []string{"open", "new step", "close"} {
		at := func(_ context.Context, here string) error {
			if here == place {
				panic(place)
			}
			return nil
		}
		p := flow.New(flow.Options{})
		probe(at).attach(flow.Apply(finite(p, counting(0, 1)), func() flow.Step[int, int] {
			_ = at(t.Context(), "new step")
			return passing(func(*batch) error { return nil })
		}))
		panicked, ok := errors.AsType[*flow.PanicError](p.Run(t.Context()))
		expect.Equal(t, ok && panicked.Message == place && len(panicked.Stack) > 0, true)
	}
}

func TestACancelledAtomicRunCommitsNothing(t *testing.T) {
	for _, place := range []string{"open", "write", "prepare", "flush"} {
		for range 50 { // the input ends at the same moment, and must not win
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancelCause(t.Context())
				defer cancel(nil)
				p := flow.New(flow.Options{})
				in := finite(p, counting(0, 1))
				output := record(in)
				probe(func(_ context.Context, phase string) error {
					if phase == place {
						cancel(errBoom)
					}
					return nil
				}).attach(in)
				expect.Equal(t, p.Run(ctx), errBoom)
				expect.Equal(t, output.Items(), nil)
			})
		}
	}
}

func TestAStoppedRunCommitsWhatItHasReadAndResumes(t *testing.T) {
	for want, from := range map[error]func(*flow.Pipeline, func(context.Context, []byte, *emitter) error) stream{
		nil: endless, context.DeadlineExceeded: finite,
	} {
		synctest.Test(t, func(t *testing.T) {
			store, output := openStore(t), new(recorder)
			run := func(limit time.Duration) error {
				ctx, cancel := context.WithTimeout(t.Context(), limit)
				defer cancel()
				p := flow.New(flow.Options{Store: store, Workers: 2, Interval: time.Hour})
				output.Record(unevenly(from(p, counting(0, 1000))))
				return p.Run(ctx)
			}
			expect.Equal(t, run(100*time.Millisecond), want)
			part := len(output.Items())
			expect.Equal(t, part > 0 && part < 1000, true)
			expect.NoError(t, run(time.Hour))
			expect.Equal(t, output.Items(), span(0, 1000))
		})
	}
}

// stalledIn runs a source that never runs out into a sink that blocks in one phase.
func stalledIn(phase string, release <-chan struct{}) (p *flow.Pipeline, emitted *atomic.Int64) {
	p, emitted = flow.New(flow.Options{Workers: 2}), new(atomic.Int64)
	in := endless(p, func(_ context.Context, _ []byte, out *emitter) error {
		for out.Emit(batch{Items: []int{1}}, nil) == nil {
			emitted.Add(1)
			time.Sleep(10 * time.Millisecond)
		}
		return nil
	})
	probe(func(ctx context.Context, here string) error {
		if here == phase {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return ctx.Err()
	}).attach(singly(in))
	return p, emitted
}

func TestAStalledSinkStopsTheSource(t *testing.T) {
	// Two queues with their workers, or the input of one or two checkpoints.
	for phase, most := range map[string]int64{"write": 12, "prepare": 101, "flush": 202, "commit": 202} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			release := make(chan struct{})
			p, emitted := stalledIn(phase, release)
			result := start(ctx, p)
			time.Sleep(time.Hour)
			if count := emitted.Load(); count > most {
				t.Errorf("%d batches were read during an hour's stall in %s, want at most %d", count, phase, most)
			}
			close(release)
			time.Sleep(10 * time.Second)
			stop()
			expect.NoError(t, result())
			expect.Equal(t, emitted.Load() > 900, true)
		})
	}
}

func TestAStopGivesUpOnAStuckCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		p, _ := stalledIn("commit", nil)
		expect.Error(t, p.Run(ctx), "commit unfinished after 20s")
	})
}

func TestHoldSharesOneLimit(t *testing.T) {
	p := flow.New(flow.Options{MaxMemory: 3 << 20})
	first, second := p.Stage("step"), p.Stage("step")
	expect.NoError(t, first.Hold(2<<20))
	expect.Error(t, second.Hold(2<<20), `step "step#2" holds 2 MiB`)
	expect.NoError(t, first.Hold(-2<<20))
	expect.NoError(t, second.Hold(1<<20))
}

func TestASecondRunIsRefused(t *testing.T) {
	p := flow.New(flow.Options{})
	record(finite(p, counting(0, 1)))
	expect.NoError(t, p.Run(t.Context()))
	expect.Error(t, p.Run(t.Context()), "only once")
}

func TestAPanicWithARejectIsThatError(t *testing.T) {
	err := flow.Guard(func() error {
		panic(flow.Reject{Origin: flow.Origin{File: &flow.File{Path: "a.parquet"}}, Cause: io.ErrUnexpectedEOF})
	})
	expect.Equal(t, err.Error(), "a.parquet: unexpected EOF")
}

func TestPipelinesShareAMemoryUntilTheyEnd(t *testing.T) {
	options := flow.Options{Memory: flow.NewMemory(3 << 20)}
	first, second := flow.New(options), flow.New(options).Stage("second")
	expect.NoError(t, first.Stage("first").Hold(2<<20))
	second.Borrow(2 << 20)
	expect.Equal(t, options.Memory.Free(), -1<<20)
	record(finite(first, counting(0, 1)))
	expect.NoError(t, first.Run(t.Context()))
	expect.Equal(t, options.Memory.Free(), 1<<20)
	expect.NoError(t, second.Hold(3<<20))
}
