// Package operators has the typed steps that pipelines are made of, and sources
// and sinks for Go's own slices, channels and iterators.
//
// Every operator keeps the order of its stream at any number of workers, and a
// value handed to a callback stays valid for ever. The callbacks of DistinctBy,
// DistinctWithin, Process, ProcessWith, PerFile, Window, Session and the sinks are
// called one at a time, in order. All others run on several goroutines at once.
//
// In a pipeline with a Store, the state of operators is part of each checkpoint.
// Its types must then be made of booleans, numbers, strings, arrays, slices,
// maps, pointers and structs whose fields are exported or that have
// MarshalBinary and UnmarshalBinary methods. Run refuses any other.
package operators

import (
	"context"
	"fmt"

	"github.com/streamer/streamer/flow"
)

// An Option configures an operator that has state.
type Option func(*settings)

type settings struct{ name string }

// Named ties an operator to its saved state by name. By default it finds its state
// by its kind, its types and the sources that feed it, and among operators that are
// alike in all three by its place. A new name starts it afresh.
func Named(name string) Option { return func(s *settings) { s.name = name } }

func nameOf(options []Option) string {
	var s settings
	for _, option := range options {
		option(&s)
	}
	return s.name
}

// newStage adds a stage that finds its state by its name, or else by its identity.
func newStage(p *flow.Pipeline, identity flow.Identity, options []Option) *flow.Stage {
	if name := nameOf(options); name != "" {
		return p.Stage(name)
	}
	return p.StageFor(identity)
}

// refuse has Run fail with err before anything is read.
func refuse(stage *flow.Stage, err error) {
	stage.OnOpen(func(context.Context) error { return inStep(stage, err) })
}

// inStep adds the name of a step to its error, which may be nil.
func inStep(stage *flow.Stage, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("step %q: %w", stage.ID(), err)
}

// stateless is flow.Apply for a step that needs no buffers of its own and cannot fail.
func stateless[A, B any](in flow.Stream[A], step func(in *flow.Batch[A], out *flow.Batch[B])) flow.Stream[B] {
	return flow.Apply(in, func() flow.Step[A, B] {
		return func(_ context.Context, in *flow.Batch[A], out *flow.Batch[B]) error {
			step(in, out)
			return nil
		}
	})
}

// inheritOrigin gives the items that have been added to out the origin of in's item i.
func inheritOrigin[A, B any](in *flow.Batch[A], i int, out *flow.Batch[B]) {
	if len(in.Origins) == 0 {
		return
	}
	origins, origin := out.Origins, in.Origins[i]
	for range len(out.Items) - len(origins) {
		origins = append(origins, origin)
	}
	out.Origins = origins
}

// tryEach calls add for each item of in. If that fails, what it added to out is
// taken back and the item is rejected.
func tryEach[A, B any](in *flow.Batch[A], out *flow.Batch[B], add func(i int) error) {
	for i := range in.Items {
		// Without an origin, the index still tells Take whether a reject came before its last item.
		origin := flow.Origin{Offset: int64(i)}
		if len(in.Origins) > 0 {
			origin = in.Origins[i]
		}
		if err := add(i); err != nil {
			out.Items = out.Items[:len(out.Origins)]
			out.Rejects = append(out.Rejects, flow.Reject{Origin: origin, Cause: err})
		}
		for len(out.Origins) < len(out.Items) {
			out.Origins = append(out.Origins, origin)
		}
	}
}
