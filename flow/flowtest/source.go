package flowtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/streamer/streamer/flow"
)

// A Source is a source under test together with its input.
type Source struct {
	// Add puts more records after those that the input has. They are short
	// lines of letters, digits and hyphens.
	Add func(records []string) error
	// Read starts a stream of the records that are there, and Watch one that
	// goes on to wait for more. One is called for each run. Either may be nil.
	Read, Watch func(p *flow.Pipeline) flow.Stream[string]
	// Unordered says that the records may come in any order.
	Unordered bool
}

// TestSource runs the conformance suite for sources, and returns what is wrong.
// newSource is called for each scenario, and must give a new, empty input.
func TestSource(newSource func() Source) error {
	var failures []error
	first := newSource()
	if first.Read != nil {
		failures = append(failures, testReader("Read", func() reader { s := newSource(); return reader{s, s.Read, false} }))
	}
	if first.Watch != nil {
		failures = append(failures, testReader("Watch", func() reader { s := newSource(); return reader{s, s.Watch, true} }))
	}
	if failures == nil {
		return errors.New("the source has neither Read nor Watch")
	}
	return errors.Join(failures...)
}

// A reader is a Source in one of its two modes.
type reader struct {
	Source
	open    func(*flow.Pipeline) flow.Stream[string]
	endless bool
}

func testReader(mode string, newReader func() reader) error {
	err := errors.Join(
		runChecks(newReader, []check[reader]{
			{"without state", reader.readsWithoutState},
			{"restarts", reader.resumes},
			{"failing sink", reader.stopsOnFailure},
			{"enough", reader.stopsWhenUnwanted},
		}),
		EveryCrash(func(state *State) error { return newReader().survivesCrash(state) }),
	)
	if err != nil {
		return fmt.Errorf("%s: %w", mode, err)
	}
	return nil
}

// A scenario is one input and the output committed from it, over any number of runs.
type scenario struct {
	reader
	state   *State
	options flow.Options
	added   []string
	output  Recorder[string]
}

func (r *scenario) add(records []string) error {
	r.added = append(r.added, records...)
	return r.Add(records)
}

// run reads what is there. While an endless source runs, the rounds in more are
// added to its input one by one, and removed from that list.
func (r *scenario) run(more *[][]string) error {
	var caughtUp atomic.Bool // at the last barrier
	running := startOn(r.state, r.options, func(p *flow.Pipeline) {
		in := r.open(p)
		r.output.Record(in)
		new(Recorder[string]).Record(flow.Serial(in, func(_ context.Context, in, _ *flow.Batch[string]) error {
			caughtUp.Store(in.Barrier != nil && in.Barrier.CaughtUp)
			return nil
		}))
	})
	if !r.endless {
		return cmp.Or(running.wait(), r.complete())
	}
	hasAll := func() error {
		if len(r.output.Items()) >= len(r.added) && caughtUp.Load() {
			return nil
		}
		return cmp.Or(r.complete(), errors.New("the source has not called CaughtUp"))
	}
	err := running.until(hasAll)
	for err == nil && more != nil && len(*more) > 0 {
		round := (*more)[0]
		*more = (*more)[1:]
		err = r.add(round)
		if err == nil {
			err = running.until(hasAll)
		}
	}
	return cmp.Or(running.stop(), err, r.complete())
}

func (r *scenario) complete() error { return compare(r.output.Items(), r.added, r.Unordered) }

func (r reader) readsWithoutState(*State) error {
	if err := r.Add(slices.Concat(rounds()...)); err != nil {
		return err
	}
	for _, workers := range []int{1, 4} {
		all := scenario{reader: r, options: flow.Options{Workers: workers}, added: slices.Concat(rounds()...)}
		if err := all.run(nil); err != nil {
			return fmt.Errorf("%d workers: %w", workers, err)
		}
	}
	return nil
}

func (r reader) resumes(state *State) error {
	all := scenario{reader: r, state: state}
	for _, round := range rounds() {
		if err := cmp.Or(all.add(round), all.run(nil), all.run(nil)); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) stopsOnFailure(state *State) error {
	all := scenario{reader: r, state: state}
	if err := all.add(slices.Concat(rounds()...)); err != nil {
		return err
	}
	err := runOn(state, flow.Options{}, func(p *flow.Pipeline) {
		flow.To(r.open(p), p.Stage("failing"), failingSink{inWrite: true})
	})
	return cmp.Or(wantCrash(err), all.run(nil))
}

func (r reader) stopsWhenUnwanted(*State) error {
	if err := r.Add(slices.Concat(rounds()...)); err != nil {
		return err
	}
	return runOn(nil, flow.Options{}, func(p *flow.Pipeline) {
		in := r.open(p).Branch()
		new(Recorder[string]).Record(flow.Serial(in, func(context.Context, *flow.Batch[string], *flow.Batch[string]) error {
			in.Enough()
			return nil
		}))
	})
}

func (r reader) survivesCrash(state *State) error {
	// With no time between checkpoints, some fall in the middle of a round.
	all := scenario{reader: r, state: state, options: flow.Options{Workers: 1, Interval: time.Nanosecond}}
	for more := rounds(); len(more) > 0; {
		if err := all.add(more[0]); err != nil {
			return err
		}
		more = more[1:]
		err := all.run(&more)
		if errors.Is(err, ErrCrash) {
			err = all.run(&more)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
