package job

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/internal/app/spec"
)

// stateDir returns the directory for what is kept on this machine.
func (p *Program) stateDir() string { return localDir(p.spec) }

func localDir(s *spec.Spec) string {
	if state := StateOf(s); !spec.IsNATS(state) {
		return state
	}
	return defaultState(s)
}

// Resources are what a program's jobs need for as long as they run.
type Resources struct {
	// Store is nil if the program has no state, or if a cluster's lanes hold it.
	Store checkpoint.Store
}

// Open takes the program's state, and starts the process's NATS server if that has yet to be done.
func (p *Program) Open(ctx context.Context, server *NATSServer) (_ *Resources, err error) {
	r := new(Resources)
	defer func() {
		if err != nil {
			_ = r.Close()
		}
	}()
	s, inNATS := p.spec, spec.IsNATS(p.State)
	// The lock comes first, so that a second process is refused for the right reason.
	if !p.atomic() && !inNATS {
		r.Store, err = checkpoint.Open(p.State)
		if errors.Is(err, checkpoint.ErrLocked) {
			return nil, fmt.Errorf("%w: stop that process, or give this pipeline its own --name or --state", err)
		} else if _, ok := errors.AsType[*os.PathError](err); ok {
			return nil, fmt.Errorf("%w: name a writable directory with --state", err)
		} else if err != nil {
			return nil, err
		}
	}
	if err := server.Start(); err != nil {
		return nil, err
	}
	if inNATS && s.Cluster == "" {
		store, err := nats.OpenStore(ctx, p.State, nats.StoreOptions{
			Connection: Connection(s), Wait: p.mode == Run, Replicas: s.NATS.Replicas, Log: p.log, Down: &p.totals.stateDown,
		})
		if err != nil {
			return nil, err
		}
		r.Store = store
	}
	return r, nil
}

// Close releases the state.
func (r *Resources) Close() error {
	if r.Store == nil {
		return nil
	}
	return r.Store.Close()
}
