package flowtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/flow"
)

// waitLimit is how long the suites wait for something that must happen.
const waitLimit = 90 * time.Second

// rounds is the input of the suites, in the portions in which it arrives. The
// second is large enough to span batches and to spill from memory.
func rounds() [][]string {
	var all [][]string
	for round, count := range []int{3, 1500, 5} {
		records := make([]string, count)
		for i := range records {
			records[i] = fmt.Sprintf("record-%d-%04d-%s", round, i, strings.Repeat("x", 400))
		}
		all = append(all, records)
	}
	// Equal records are still two records.
	all[2][1] = all[2][0]
	return all
}

// A check is one scenario of a suite.
type check[T any] struct {
	name string
	run  func(T, *State) error
}

func runChecks[T any](newSubject func() T, checks []check[T]) error {
	var failures []error
	for _, c := range checks {
		if err := withState(func(state *State) error { return c.run(newSubject(), state) }); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.name, err))
		}
	}
	return errors.Join(failures...)
}

// compare describes the first difference between two lists of records.
func compare(got, want []string, unordered bool) error {
	if unordered {
		got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("got %d records, want %d; number %d is %.20q, want %.20q", len(got), len(want), i+1, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("got %d records, want %d", len(got), len(want))
	}
	return nil
}

// A background is a pipeline that runs while a check goes on.
type background struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// startOn starts a pipeline, on state unless that is nil.
func startOn(state *State, options flow.Options, build func(*flow.Pipeline)) *background {
	ctx, cancel := context.WithCancel(context.Background())
	b := &background{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(b.done)
		b.err = errors.New("building the pipeline failed") // stays if build calls t.Fatal
		if state != nil {
			b.err = state.Run(ctx, options, build)
			return
		}
		p := flow.New(options)
		build(p)
		b.err = p.Run(ctx)
	}()
	return b
}

func runOn(state *State, options flow.Options, build func(*flow.Pipeline)) error {
	return startOn(state, options, build).wait()
}

// until waits for condition to return nil. It fails if the pipeline ends first.
func (b *background) until(condition func() error) error {
	deadline := time.After(waitLimit)
	for {
		unmet := condition()
		if unmet == nil {
			return nil
		}
		select {
		case <-b.done:
			if b.err != nil {
				return b.err
			}
			return condition()
		case <-deadline:
			return fmt.Errorf("after %v: %w", waitLimit, unmet)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// wait returns the pipeline's result once it has ended.
func (b *background) wait() error {
	defer b.cancel()
	select {
	case <-b.done:
		return b.err
	case <-time.After(waitLimit):
		return fmt.Errorf("the pipeline is still running after %v", waitLimit)
	}
}

func (b *background) stop() error {
	b.cancel()
	return b.wait()
}

func wantCrash(err error) error {
	if errors.Is(err, ErrCrash) {
		return nil
	}
	return cmp.Or(err, errors.New("the run hid a failure"))
}
