package operators

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/streamer/streamer/flow"
)

// A pipeline that is not atomic has its folds emit running totals. A second fold
// would add each of them, so in a chain of folds:
//
//   - the first fold saves its state as usual, but emits nothing until the input
//     ends, and then all of its keys;
//   - the operators after it, up to the last fold, save nothing. They compute
//     their state afresh from those keys, within the run's last checkpoint.
//
// That is right through a crash, and also when a later run brings more input.

// unreportedKey is in a first fold's table while it has changes that it has not emitted.
const unreportedKey = "unreported"

var (
	errEndlessChain = errors.New("the fold before it emits a key again whenever that changes, so it would count twice: " +
		"use one fold, make the first a Window, or read input that ends")
	errMixedChain = errors.New("with a Store, it cannot take both the results of a fold and other items: " +
		"fold those too before merging, or run without a Store")
	errWindowOfTotals = errors.New("the fold before it emits a key again whenever that changes, so it would count twice: " +
		"put the Window first, or run without a Store on input that ends")
)

// A chainLink is the part that one stateful operator has in chains of folds.
type chainLink struct {
	stage *flow.Stage
	// inputs are the nearest stateful operators upstream, with a nil for each source.
	inputs []*chainLink
	isFold bool
	// finalWindows is the size of the windows that a Window emits, if it emits each only once.
	finalWindows time.Duration
	// onConsumed, unless nil, is called when another stateful operator is given its output.
	onConsumed func()

	// These are final once the pipeline is built.

	recomputed bool         // it comes after a fold, and is or feeds another
	neighbours []*chainLink // the operators next to it in a chain

	// changed says that a fold has taken items since it last emitted all its keys.
	changed atomic.Bool
}

type chainLinks struct{ byStage map[*flow.Stage]*chainLink }

func newChainLink(stage *flow.Stage) *chainLink {
	all := flow.Shared[chainLinks](stage.Pipeline())
	if all.byStage == nil {
		all.byStage = map[*flow.Stage]*chainLink{}
	}
	link := &chainLink{stage: stage}
	for _, feeder := range stage.Upstream() {
		input := all.byStage[feeder]
		if input != nil && input.onConsumed != nil {
			input.onConsumed()
		}
		link.inputs = append(link.inputs, input)
	}
	all.byStage[stage] = link
	return link
}

// givesTotals reports whether the operator's output may hold the results of a fold.
func (l *chainLink) givesTotals() bool { return l != nil && (l.isFold || l.takesTotals()) }

func (l *chainLink) takesTotals() bool {
	return slices.ContainsFunc(l.inputs, (*chainLink).givesTotals)
}

// refuseTotals is for a Window, which can neither take running totals nor be recomputed.
func (l *chainLink) refuseTotals() {
	l.stage.OnOpen(func(context.Context) error {
		if l.takesTotals() && !l.stage.Pipeline().Atomic() {
			return inStep(l.stage, errWindowOfTotals)
		}
		return nil
	})
}

// becomeFold marks the operator as a fold, and chains it to any folds upstream.
func (l *chainLink) becomeFold() {
	l.isFold = true
	p := l.stage.Pipeline()
	onlyTotals := !l.takesTotals() || !p.Durable() || l.recompute()
	l.stage.OnOpen(func(ctx context.Context) error {
		switch {
		case l.takesTotals() && p.Endless():
			return inStep(l.stage, errEndlessChain)
		case !onlyTotals:
			return inStep(l.stage, errMixedChain)
		}
		unreported, err := l.stage.Get(ctx, unreportedKey)
		if unreported != nil {
			l.changed.Store(true)
		}
		return err
	})
}

// recompute marks the operators from this one back to the nearest folds. It
// reports whether their input comes from folds alone.
func (l *chainLink) recompute() bool {
	if l.recomputed {
		return true
	}
	l.recomputed = true
	for _, input := range l.inputs {
		if !input.givesTotals() || !input.isFold && !input.recompute() {
			return false
		}
		l.neighbours, input.neighbours = append(l.neighbours, input), append(input.neighbours, l)
	}
	return true
}

// discardState drops what a recomputed operator saved before it was in a chain.
// The chain then emits its results again, since those may have been wrong.
func (l *chainLink) discardState(ctx context.Context) error {
	shape, err := l.stage.Get(ctx, shapeKey)
	if shape != nil {
		l.stage.Clear()
		l.stage.Put(unreportedKey, []byte("1"))
		l.changed.Store(true)
	}
	return err
}

// noteChange is called when a fold takes items.
func (l *chainLink) noteChange() {
	if l.neighbours != nil {
		l.changed.Store(true)
	}
}

// dueKeys says which keys a fold emits at a barrier.
type dueKeys uint8

const (
	changedKeys dueKeys = iota // since the last barrier
	noKeys
	allKeys
)

// dueAt must be called by a fold at each barrier.
func (l *chainLink) dueAt(barrier *flow.Barrier) dueKeys {
	switch chained := l.neighbours != nil; {
	case !chained && l.changed.Swap(false): // it was in a chain in the last run
	case !chained:
		return changedKeys
	case !barrier.Drained:
		if l.changed.Load() {
			l.stage.Put(unreportedKey, []byte("1"))
		}
		return noKeys
	case !l.chainChanged(map[*chainLink]bool{}):
		return noKeys
	}
	l.stage.Delete(unreportedKey)
	return allKeys
}

// chainChanged reports whether any fold of the chain has changed. All must then
// emit, because a fold that merges several is recomputed from them all.
func (l *chainLink) chainChanged(visited map[*chainLink]bool) bool {
	visited[l] = true
	return l.changed.Load() || slices.ContainsFunc(l.neighbours, func(next *chainLink) bool {
		return !visited[next] && next.chainChanged(visited)
	})
}
