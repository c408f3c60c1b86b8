package flow

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// An Identity describes a stage so that it finds its saved state again after
// stages were added, removed or reordered. Only Kind is required.
//
// Among the states of its Kind, a stage takes the first that fits of:
//
//  1. the one saved under its Name;
//  2. one with its Locations and its Shape;
//  3. the one that shares most of its Locations;
//  4. the one that it Recognizes best;
//  5. the one last used from its place among the stages of its Kind.
//
// With none it starts afresh. Stages that are alike in all of this take their
// states in order, and Run refuses to guess if their number has changed.
type Identity struct {
	// Kind is the id that the stage would be given in Pipeline.Stage.
	Kind string
	// Name is the user's name for the stage, and then its id. A stage keeps its
	// state when it is first given a name, and starts afresh under another name.
	Name string
	// Locations are the paths or servers that it reads or writes, without secrets.
	// Those of a step are the sources that feed it: see Stream.Through.
	Locations []string
	// Shape is anything else that tells it from others, such as its item type.
	Shape string
	// Recognize, unless nil, looks at a state that Locations did not match. It
	// returns 0 if that is not the stage's, and more the better it fits.
	Recognize func(context.Context, SavedState) (int, error)
}

// A SavedState is what an earlier run kept for one stage.
type SavedState struct {
	// Table is its table in the pipeline's store.
	Table string
	// Position is the last position that it emitted, if it was a source.
	Position []byte
}

// StageFor adds a stage that finds its saved state by an Identity. That happens
// when Run starts, so the stage's StateID and Table are final only in its hooks.
func (p *Pipeline) StageFor(identity Identity) *Stage {
	stage := p.Stage(identity.Kind)
	stage.identity, stage.place = &identity, p.stageIDs[identity.Kind]
	stage.id = cmp.Or(identity.Name, stage.id)
	return stage
}

// Through returns the stream for the step that a stage belongs to. It makes the
// stages that feed the stream that stage's Upstream, and that stage the one that
// feeds the steps after it.
func (s Stream[T]) Through(stage *Stage) Stream[T] {
	stage.upstream = *s.feeders
	s.feeders = &[]*Stage{stage}
	return s
}

// Upstream returns the nearest stages that feed this one: sources, and steps that
// called Stream.Through. The caller must not change the slice.
func (s *Stage) Upstream() []*Stage { return s.upstream }

// sources returns the sources that feed the stage, directly or through other steps.
func (s *Stage) sources() (sources []*Stage) {
	seen := map[*Stage]bool{}
	for pending := slices.Clone(s.upstream); len(pending) > 0; pending = pending[1:] {
		feeder := pending[0]
		if seen[feeder] {
			continue
		}
		seen[feeder] = true
		pending = append(pending, feeder.upstream...)
		if feeder.upstream == nil {
			sources = append(sources, feeder)
		}
	}
	return sources
}

// locations returns the stage's own Locations, or the state ids of its sources, sorted.
func (s *Stage) locations() []string {
	locations := slices.Clone(s.identity.Locations)
	for _, source := range s.sources() {
		locations = append(locations, source.stateID)
	}
	slices.Sort(locations)
	return slices.Compact(locations)
}

// checkNames refuses a Name that is also the id of another stage.
func (p *Pipeline) checkNames() error {
	for _, stage := range p.stages {
		sameID := func(other *Stage) bool { return other != stage && other.id == stage.id }
		if stage.identity != nil && stage.identity.Name != "" && slices.ContainsFunc(p.stages, sameID) {
			return fmt.Errorf("two stages are named %q: give each its own name", stage.id)
		}
	}
	return nil
}
