package flow

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/streamer/streamer/checkpoint"
)

// identitiesTable says, by state id, which stage each saved state belongs to.
const identitiesTable = "identities"

// maxFormer bounds the locations that a state remembers having had.
const maxFormer = 64

// A savedIdentity is the Identity of the stage that last used a state.
type savedIdentity struct {
	Kind      string   `json:"kind"`
	Name      string   `json:"name,omitempty"`
	Locations []string `json:"locations,omitempty"`
	Shape     string   `json:"shape,omitempty"`
	// Former are the locations that it had before, the most recent first.
	Former []string `json:"former,omitempty"`
	// Place is the stage's place among those of its kind, from 1. It is 0 if the
	// last run with stages of this kind had none for this state.
	Place int `json:"place,omitempty"`

	stateID string
	// stored is nil for a state that was saved without an identity, of which
	// only the kind and the place are known.
	stored []byte
}

func (s *savedIdentity) hasHad(location string) bool {
	return slices.Contains(s.Locations, location) || slices.Contains(s.Former, location)
}

// SavedTables returns the tables of the stages of a Kind that last ran on a store.
func SavedTables(ctx context.Context, store checkpoint.Store, kind string) (tables []string, err error) {
	firstIsKnown := false
	err = store.Scan(ctx, identitiesTable, func(stateID string, value []byte) error {
		var saved savedIdentity
		err := json.Unmarshal(value, &saved)
		if saved.Kind == kind && saved.Place > 0 {
			tables = append(tables, stageTable(stateID))
		}
		firstIsKnown = firstIsKnown || stateID == kind
		return err
	})
	if tables == nil && !firstIsKnown { // it may have been saved without an identity
		tables = []string{stageTable(kind)}
	}
	return tables, err
}

// A binder gives each stage that has an Identity its saved state.
type binder struct {
	*Pipeline
	states  []*savedIdentity
	stateOf map[*Stage]*savedIdentity
	stageOf map[string]*Stage // by state id; it includes the stages without an Identity
}

// bindStages sets the state ids, and adds the identities to the next save.
func (p *Pipeline) bindStages(ctx context.Context) error {
	if err := p.checkNames(); err != nil || !p.Durable() {
		return err
	}
	b := &binder{Pipeline: p, stateOf: map[*Stage]*savedIdentity{}, stageOf: map[string]*Stage{}}
	var ends, steps []*Stage
	for _, stage := range p.stages {
		switch {
		case stage.identity == nil:
			b.stageOf[stage.stateID] = stage
		case stage.upstream == nil:
			ends = append(ends, stage)
		default:
			steps = append(steps, stage)
		}
	}
	if err := b.load(ctx); err != nil {
		return err
	}
	// Steps are known by their sources, so those come first.
	if err := b.bind(ctx, ends); err != nil {
		return err
	}
	if err := cmp.Or(b.checkHandovers(ends), b.checkStepsWithoutIdentity(steps)); err != nil {
		return err
	}
	if err := b.bind(ctx, steps); err != nil {
		return err
	}
	b.record()
	return nil
}

func (b *binder) load(ctx context.Context) error {
	states := map[string]*savedIdentity{}
	err := b.store.Scan(ctx, identitiesTable, func(stateID string, value []byte) error {
		states[stateID] = &savedIdentity{stateID: stateID, stored: bytes.Clone(value)}
		return json.Unmarshal(value, states[stateID])
	})
	if err != nil {
		return fmt.Errorf("reading the identities of the stages: %w", err)
	}
	// A state without an identity is under its kind and its place: kind, kind#2 and so on.
	kinds := map[string]bool{}
	for _, stage := range b.stages {
		if stage.identity != nil {
			kinds[stage.identity.Kind] = true
		}
	}
	for kind := range kinds {
		for place := 1; ; place++ {
			stateID := numbered(kind, place)
			if states[stateID] != nil {
				continue
			}
			used, err := b.hasState(ctx, stateID)
			if err != nil {
				return err
			}
			if used {
				states[stateID] = &savedIdentity{Kind: kind, Place: place, stateID: stateID}
			} else if place > b.stageIDs[kind] {
				break
			}
		}
	}
	b.states = slices.SortedFunc(maps.Values(states), func(x, y *savedIdentity) int {
		// Unused states, whose place is 0, come last.
		return cmp.Or(oneIf(x.Place == 0)-oneIf(y.Place == 0), x.Place-y.Place, cmp.Compare(x.stateID, y.stateID))
	})
	return nil
}

var errFound = errors.New("found")

func (b *binder) hasState(ctx context.Context, stateID string) (bool, error) {
	for _, table := range []string{positionsTable, intentsTable} {
		if value, err := b.store.Get(ctx, table, stateID); value != nil || err != nil {
			return value != nil, err
		}
	}
	err := b.store.Scan(ctx, stageTable(stateID), func(string, []byte) error { return errFound })
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

// A rule says how well a state fits a stage of its kind: 0 for not at all.
type rule func(*Stage, *savedIdentity) (int, error)

func (b *binder) bind(ctx context.Context, stages []*Stage) error {
	if err := b.match(stages, sameName); err != nil {
		return err
	}
	if err := b.checkLookalikes(stages); err != nil {
		return err
	}
	recognized := func(stage *Stage, state *savedIdentity) (int, error) { return b.recognized(ctx, stage, state) }
	for _, fit := range []rule{alike, sharedLocations, recognized, samePlace} {
		if err := b.match(stages, fit); err != nil {
			return err
		}
	}
	for _, stage := range stages {
		if b.stateOf[stage] == nil {
			b.states = append(b.states, &savedIdentity{stateID: b.freeID(stage)})
			b.give(stage, b.states[len(b.states)-1])
		}
	}
	return nil
}

// match pairs free stages with free states, the best fits first and otherwise in order.
func (b *binder) match(stages []*Stage, fit rule) error {
	type pair struct {
		stage *Stage
		state *savedIdentity
		fit   int
	}
	var pairs []pair
	for _, stage := range stages {
		for _, state := range b.states {
			renamed := state.Name != "" && stage.identity.Name != "" && state.Name != stage.identity.Name
			if state.Kind != stage.identity.Kind || renamed || !b.free(stage, state) {
				continue
			}
			score, err := fit(stage, state)
			if err != nil {
				return fmt.Errorf("%s: %w", stage.id, err)
			}
			if score > 0 {
				pairs = append(pairs, pair{stage, state, score})
			}
		}
	}
	// A stage with a new name may be a new stage, so it yields to one without a name.
	named := func(p pair) int { return min(len(p.stage.identity.Name), 1) }
	slices.SortStableFunc(pairs, func(x, y pair) int { return cmp.Or(named(x)-named(y), cmp.Compare(y.fit, x.fit)) })
	for _, p := range pairs {
		if b.free(p.stage, p.state) {
			b.give(p.stage, p.state)
		}
	}
	return nil
}

func (b *binder) free(stage *Stage, state *savedIdentity) bool {
	return b.stateOf[stage] == nil && b.stageOf[state.stateID] == nil
}

func (b *binder) give(stage *Stage, state *savedIdentity) {
	b.stateOf[stage], b.stageOf[state.stateID], stage.stateID = state, stage, state.stateID
}

func (b *binder) freeID(stage *Stage) string {
	for n := stage.place; ; n++ {
		id := numbered(stage.identity.Kind, n)
		if b.stageOf[id] == nil && !slices.ContainsFunc(b.states, func(s *savedIdentity) bool { return s.stateID == id }) {
			return id
		}
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// sameName also lets a name claim a state that has none by its id, such as files#2.
func sameName(stage *Stage, state *savedIdentity) (int, error) {
	return oneIf(stage.identity.Name == cmp.Or(state.Name, state.stateID)), nil
}

func alike(stage *Stage, state *savedIdentity) (int, error) {
	return oneIf(stage.resembles(state.Locations, state.Shape)), nil
}

// resembles reports whether the stage has these locations and this shape, and they mean something.
func (s *Stage) resembles(locations []string, shape string) bool {
	meaningful := len(locations) > 0 || shape != "" && s.identity.Recognize == nil
	return meaningful && shape == s.identity.Shape && slices.Equal(locations, s.locations())
}

func sharedLocations(stage *Stage, state *savedIdentity) (int, error) {
	shared := 0
	for _, location := range stage.locations() {
		shared += oneIf(slices.Contains(state.Locations, location))
	}
	return 2*shared + oneIf(shared > 0 && state.Shape == stage.identity.Shape), nil
}

func (b *binder) recognized(ctx context.Context, stage *Stage, state *savedIdentity) (int, error) {
	if stage.identity.Recognize == nil {
		return 0, nil
	}
	position, err := b.store.Get(ctx, positionsTable, state.stateID)
	if err != nil {
		return 0, err
	}
	score, err := stage.identity.Recognize(ctx, SavedState{stageTable(state.stateID), position})
	return 2*score + oneIf(score > 0 && state.Place == stage.place), err
}

// samePlace takes a stage that nothing else matched for an edit of the one that stood there.
func samePlace(stage *Stage, state *savedIdentity) (int, error) {
	return oneIf(state.Place == stage.place && (stage.identity.Name == "" || len(state.Locations) == 0)), nil
}

// checkLookalikes refuses to guess which of several equal stages was added or
// removed. Equal sinks are exempt, as either can finish the other's commit.
func (b *binder) checkLookalikes(stages []*Stage) error {
	for _, stage := range stages {
		if b.stateOf[stage] != nil || stage.identity.Name != "" || stage.commit != nil {
			continue
		}
		var before []string
		for _, state := range b.states {
			if state.Kind == stage.identity.Kind && state.Place > 0 && b.free(stage, state) && stage.resembles(state.Locations, state.Shape) {
				before = append(before, state.stateID)
			}
		}
		unnamed, named := 0, 0
		for _, other := range stages {
			if other.identity.Kind == stage.identity.Kind && b.stateOf[other] == nil && stage.resembles(other.locations(), other.identity.Shape) {
				unnamed += oneIf(other.identity.Name == "")
				named += oneIf(other.identity.Name != "")
			}
		}
		if len(before) > 0 && (len(before) < unnamed || len(before) > unnamed+named) {
			return fmt.Errorf("the pipeline has %d %q stages that cannot be told apart, and its state has %d: "+
				"give a stage that was added a new name, or name those that remain after their states, %q", unnamed, stage.identity.Kind, len(before), before)
		}
	}
	return nil
}

// checkHandovers refuses to move a location from one source to another, which
// would read it again. A source with a name is taken to mean just that.
func (b *binder) checkHandovers(stages []*Stage) error {
	for _, stage := range stages {
		for _, location := range stage.identity.Locations {
			if stage.identity.Name != "" || stage.commit != nil || b.stateOf[stage].hasHad(location) {
				continue
			}
			for _, state := range b.states {
				holder := b.stageOf[state.stateID]
				kept := holder != nil && (holder.identity == nil || slices.Contains(holder.identity.Locations, location))
				if state.Kind == stage.identity.Kind && state.hasHad(location) && !kept {
					return fmt.Errorf("%s was read by another source, %q, whose progress cannot be split or merged: "+
						"leave it with that source, or give this one a name to read it from its start", location, cmp.Or(state.Name, state.stateID))
				}
			}
		}
	}
	return nil
}

// checkStepsWithoutIdentity refuses to go by place among several steps of a kind
// whose states have no identity, if their sources have been seen to change places.
func (b *binder) checkStepsWithoutIdentity(steps []*Stage) error {
	moved := func(source *Stage) bool {
		return source.identity != nil && source.stateID != numbered(source.identity.Kind, source.place)
	}
	for _, step := range steps {
		unknown := 0
		for _, state := range b.states {
			unknown += oneIf(state.Kind == step.identity.Kind && state.stored == nil && b.free(step, state))
		}
		if unknown > 0 && max(unknown, b.stageIDs[step.identity.Kind]) > 1 && slices.ContainsFunc(step.sources(), moved) {
			return fmt.Errorf("the sources have changed places, and the saved state of step %q does not say which of them fed it: "+
				"run once with the sources in their earlier order", step.id)
		}
	}
	return nil
}

// record adds the identities that have changed to the next save.
func (b *binder) record() {
	for _, state := range b.states {
		switch stage := b.stageOf[state.stateID]; {
		case stage != nil && stage.identity != nil:
			state.describe(stage)
		case state.stored == nil || b.stageIDs[state.Kind] == 0:
			continue // it keeps its place, which may be all that leads a stage back to it
		default:
			state.Place = 0
		}
		value, _ := json.Marshal(state) // strings cannot fail
		if !bytes.Equal(value, state.stored) {
			b.change(func(delta checkpoint.Delta) { delta.Put(identitiesTable, state.stateID, value) })
		}
	}
}

func (s *savedIdentity) describe(stage *Stage) {
	locations := stage.locations()
	former := slices.DeleteFunc(slices.Concat(s.Locations, s.Former), func(old string) bool { return slices.Contains(locations, old) })
	s.Kind, s.Name, s.Shape, s.Place = stage.identity.Kind, stage.identity.Name, stage.identity.Shape, stage.place
	s.Locations, s.Former = locations, former[:min(len(former), maxFormer)]
}
