package flow

import (
	"context"
	"slices"
)

// ReadFirst makes the sources of then wait until those of first have ended, and all that they
// emitted has been processed. Call it before Run. The sources of first must be bounded, and
// must neither feed then nor wait for it.
func ReadFirst[A, B any](first Stream[A], then Stream[B]) {
	p := first.pipeline
	var ended []chan none
	for _, in := range first.inlets() {
		read, done := in.read, make(chan none)
		ended = append(ended, done)
		in.read = func(ctx context.Context) error {
			err := read(ctx)
			if err == nil {
				close(done)
			}
			return err
		}
	}
	for _, in := range then.inlets() {
		read := in.read
		in.read = func(ctx context.Context) error {
			stopped := slices.ContainsFunc(ended, func(done chan none) bool { return await(ctx, done) != nil })
			if stopped || !p.drain(ctx) {
				return nil
			}
			return read(ctx)
		}
	}
}

// inlets returns the sources that feed the stream.
func (s Stream[T]) inlets() []*inlet {
	sources := (&Stage{upstream: *s.feeders}).sources()
	return slices.DeleteFunc(slices.Clone(s.pipeline.inlets), func(in *inlet) bool { return !slices.Contains(sources, in.stage) })
}

// drain holds the sources until no batch is under way. It reports false if ctx ends first.
func (p *Pipeline) drain(ctx context.Context) bool {
	for _, in := range p.inlets {
		if in.lock(ctx) != nil {
			return false
		}
		defer in.unlock()
	}
	return p.inFlight.wait(ctx) == nil
}
