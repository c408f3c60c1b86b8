package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/connectors/nats/embedded"
	"github.com/streamer/streamer/internal/app/spec"
)

// stateDir returns the directory for what is kept on this machine.
func (p *Program) stateDir() string {
	if p.atomic() || spec.IsNATS(p.State) {
		return defaultState(p.spec)
	}
	return p.State
}

// Resources are what a program's jobs need for as long as they run.
type Resources struct {
	// Store is nil if the program has no state, or if a cluster's lanes hold it.
	Store  checkpoint.Store
	server *embedded.Server
}

// Open takes the program's state, and starts its NATS server if it has one.
func (p *Program) Open(ctx context.Context) (_ *Resources, err error) {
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
	if s.ServeNATS != "" {
		r.server, err = embedded.Start(embedded.Options{
			Address: spec.Address(s.ServeNATS), Dir: filepath.Join(p.stateDir(), "nats"), MaxBytes: int64(s.ServeNATSMaxSize),
			Token: s.NATS.Token, User: s.NATS.User, Password: s.NATS.Password, Domain: s.NATS.Domain, Log: p.log,
		})
		if err != nil {
			return nil, err
		}
		p.log.Info("serving NATS", zap.String("url", r.server.URL()))
	}
	if inNATS && s.Cluster == "" {
		store, err := nats.OpenStore(ctx, p.State, nats.StoreOptions{Connection: Connection(s), Wait: p.mode == Run, Replicas: s.NATS.Replicas, Log: p.log})
		if err != nil {
			return nil, err
		}
		r.Store = store
	}
	return r, nil
}

// Close releases the state, and stops the server.
func (r *Resources) Close() (err error) {
	if r.Store != nil {
		err = r.Store.Close()
	}
	if r.server != nil {
		r.server.Close()
	}
	return err
}
