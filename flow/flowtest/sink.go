package flowtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streamer/streamer/flow"
)

// A Sink is a sink under test together with its destination.
type Sink struct {
	// Write ends a stream in the sink. It is called once for each run. Records
	// are short lines of letters, digits and hyphens.
	Write func(in flow.Stream[string])
	// Read returns the records that a consumer of the destination sees now:
	// none, and no error, if the destination does not exist yet.
	Read func() ([]string, error)
	// Unordered says that Read may return them in any order.
	Unordered bool
}

// TestSink runs the conformance suite for sinks, and returns what is wrong.
// newSink is called for each scenario, and must give a new, empty destination.
func TestSink(newSink func() Sink) error {
	return errors.Join(
		runChecks(newSink, []check[Sink]{
			{"without state", Sink.deliversWithoutState},
			{"no input", Sink.deliversNothing},
			{"failure without state", Sink.hidesFailedRun},
			{"failure between checkpoints", Sink.survivesFailure},
			{"interrupted commit", Sink.survivesInterruptedCommit},
			{"endless input", Sink.deliversWhileRunning},
		}),
		EveryCrash(func(state *State) error { return newSink().survivesCrash(state) }),
	)
}

func (s Sink) fedBy(input Rounds[string]) func(*flow.Pipeline) {
	return func(p *flow.Pipeline) { s.Write(input.Read(p)) }
}

func (s Sink) holds(rounds [][]string) error {
	got, err := s.Read()
	return cmp.Or(err, compare(got, slices.Concat(rounds...), s.Unordered))
}

// completes delivers whatever earlier runs have left of the input.
func (s Sink) completes(state *State, input [][]string) error {
	if err := runOn(state, flow.Options{}, s.fedBy(Rounds[string]{Items: input})); err != nil {
		return err
	}
	return s.holds(input)
}

func (s Sink) deliversWithoutState(*State) error { return s.completes(nil, rounds()) }

func (s Sink) deliversNothing(state *State) error { return s.completes(state, nil) }

func (s Sink) hidesFailedRun(*State) error {
	err := runOn(nil, flow.Options{}, func(p *flow.Pipeline) {
		in := Rounds[string]{Items: rounds()}.Read(p)
		s.Write(in)
		flow.To(in, p.Stage("failing"), failingSink{inFlush: true})
	})
	return cmp.Or(wantCrash(err), s.holds(nil))
}

func (s Sink) survivesFailure(state *State) error {
	input := rounds()
	err := runOn(state, flow.Options{}, s.fedBy(Rounds[string]{Items: input[:2], Err: ErrCrash}))
	return cmp.Or(wantCrash(err), s.completes(state, input))
}

// survivesInterruptedCommit has another sink fail while this one commits.
func (s Sink) survivesInterruptedCommit(state *State) error {
	input := rounds()[1:]
	runBeside := func(other flow.Sink[string]) error {
		return runOn(state, flow.Options{}, func(p *flow.Pipeline) {
			in := Rounds[string]{Items: input}.Read(p)
			s.Write(in)
			flow.To(in, p.Stage("failing"), other)
		})
	}
	return cmp.Or(wantCrash(runBeside(failingSink{inCommit: true})), runBeside(failingSink{}), s.holds(input))
}

func (s Sink) deliversWhileRunning(state *State) error {
	input := rounds()
	running := startOn(state, flow.Options{}, s.fedBy(Rounds[string]{Items: input[:1], Endless: true}))
	err := running.until(func() error { return s.holds(input[:1]) })
	if err := cmp.Or(err, running.stop()); err != nil {
		return err
	}
	return s.completes(state, input)
}

func (s Sink) survivesCrash(state *State) error {
	input := rounds()
	err := runOn(state, flow.Options{}, s.fedBy(Rounds[string]{Items: input}))
	if errors.Is(err, ErrCrash) {
		// Recovery is crashed too, and has no input: that may be gone by then.
		state.CrashAt(1)
		err = runOn(state, flow.Options{}, s.fedBy(Rounds[string]{}))
		if errors.Is(err, ErrCrash) {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	state.CrashAt(0)
	if err := s.completes(state, input); err != nil {
		return err
	}
	if err := s.completes(state, input); err != nil {
		return fmt.Errorf("in a further run with nothing new: %w", err)
	}
	return nil
}

// failingSink discards its items, and fails in the phase that it is told to.
type failingSink struct{ inWrite, inFlush, inCommit bool }

func crashIf(condition bool) error {
	if condition {
		return ErrCrash
	}
	return nil
}

func (failingSink) Open(context.Context) error              { return nil }
func (failingSink) Close() error                            { return nil }
func (f failingSink) Write(context.Context, []string) error { return crashIf(f.inWrite) }
func (f failingSink) Commit(context.Context, []byte) error  { return crashIf(f.inCommit) }

func (f failingSink) Prepare(context.Context, *flow.Barrier) (flow.Flush, error) {
	return func(context.Context) ([]byte, error) { return []byte("intent"), crashIf(f.inFlush) }, nil
}
