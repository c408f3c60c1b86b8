package flowtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
)

// ErrCrash is the error of a pipeline that a State has crashed.
var ErrCrash = errors.New("simulated crash")

// maxCrashSteps ends EveryCrash for a pipeline whose number of saves has no bound.
const maxCrashSteps = 40

// A State is a state directory that can crash the pipelines that run on it.
type State struct {
	// Dir holds the checkpoints.
	Dir string

	stepsToCrash atomic.Int64 // steps until the crash, if positive
	crashes      atomic.Int64
}

// CrashAt arranges one crash, counting from now and across runs: step 1 is just
// before the next save, 2 just after it, 3 before the one after that, and so on.
// From then until its run ends, the store refuses every change. 0 disarms it.
func (s *State) CrashAt(step int) { s.stepsToCrash.Store(int64(step)) }

// Run opens the state, has build fill a pipeline on it, runs that, and closes
// the state.
func (s *State) Run(ctx context.Context, options flow.Options, build func(*flow.Pipeline)) error {
	store, err := checkpoint.Open(s.Dir)
	if err != nil {
		return err
	}
	options.Store = &crashingStore{Store: store, state: s}
	p := flow.New(options)
	build(p)
	return cmp.Or(p.Run(ctx), store.Close())
}

// EveryCrash calls scenario with a new State that crashes at step 1, then with
// one that crashes at step 2, and so on until the scenario ends without a crash.
func EveryCrash(scenario func(*State) error) error {
	for step, crashed := 1, true; crashed && step <= maxCrashSteps; step++ {
		err := withState(func(state *State) error {
			state.CrashAt(step)
			err := scenario(state)
			crashed = state.crashes.Load() > 0
			return err
		})
		if err != nil {
			return fmt.Errorf("crash %s save %d: %w", [...]string{"after", "before"}[step%2], (step+1)/2, err)
		}
	}
	return nil
}

func withState(use func(*State) error) error {
	dir, err := os.MkdirTemp("", "flowtest-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return use(&State{Dir: dir})
}

type crashingStore struct {
	checkpoint.Store
	state   *State
	crashed atomic.Bool
}

// step counts down to the crash, and reports whether the run has crashed.
func (c *crashingStore) step() bool {
	if !c.crashed.Load() && c.state.stepsToCrash.Add(-1) == 0 {
		c.crashed.Store(true)
		c.state.crashes.Add(1)
	}
	return c.crashed.Load()
}

func (c *crashingStore) Save(ctx context.Context, delta checkpoint.Delta) error {
	if c.step() {
		return ErrCrash
	}
	if err := c.Store.Save(ctx, delta); err != nil {
		return err
	}
	if c.step() {
		return ErrCrash
	}
	return nil
}

func (c *crashingStore) Blobs() checkpoint.Blobs { return crashingBlobs{c.Store.Blobs(), &c.crashed} }

type crashingBlobs struct {
	checkpoint.Blobs
	crashed *atomic.Bool
}

func (c crashingBlobs) Create(ctx context.Context, name string) (io.WriteCloser, error) {
	if c.crashed.Load() {
		return nil, ErrCrash
	}
	return c.Blobs.Create(ctx, name)
}

func (c crashingBlobs) Delete(ctx context.Context, name string) error {
	if c.crashed.Load() {
		return ErrCrash
	}
	return c.Blobs.Delete(ctx, name)
}
