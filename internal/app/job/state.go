package job

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/internal/app/spec"
)

// StateOf returns where a spec's state is, if it has any: a directory or a NATS URL.
func StateOf(s *spec.Spec) string {
	if s.Cluster != "" {
		return strings.TrimSuffix(s.Cluster, "/") + "/" + ClusterName(s, "state")
	}
	if s.State != "" {
		return spec.Local(s.State)
	}
	return defaultState(s)
}

func defaultState(s *spec.Spec) string { return filepath.Join(".streamer", s.Name) }

// stateDir returns the directory for what is kept on this machine.
func (p *Program) stateDir() string { return localDir(p.spec) }

func localDir(s *spec.Spec) string {
	if state := StateOf(s); !spec.IsNATS(state) {
		return state
	}
	return defaultState(s)
}

// Open takes the program's state, and starts the process's NATS server if that has yet to be done.
// The store is nil if the program has no state, or if a cluster's lanes hold it.
func (p *Program) Open(ctx context.Context, server *NATSServer) (checkpoint.Store, error) {
	if !p.atomic() && !spec.IsNATS(p.State) {
		return p.openDirectory(server)
	}
	if err := server.Start(); err != nil || p.atomic() || p.spec.Cluster != "" {
		return nil, err
	}
	store, err := nats.OpenStore(ctx, p.State, nats.StoreOptions{
		Connection: Connection(p.spec), Wait: p.mode == Run, Replicas: p.spec.NATS.Replicas, Log: p.log, Down: &p.totals.stateDown,
	})
	if err != nil {
		return nil, err
	}
	return store, nil
}

// openDirectory locks the state before it starts the server. A second process is then told
// that the state is in use, and not that the port is.
func (p *Program) openDirectory(server *NATSServer) (checkpoint.Store, error) {
	store, err := checkpoint.Open(p.State)
	if errors.Is(err, checkpoint.ErrLocked) {
		return nil, fmt.Errorf("%w: stop that process, or give this pipeline its own --name or --state", err)
	} else if _, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fmt.Errorf("%w: name a writable directory with --state", err)
	} else if err != nil {
		return nil, err
	}
	if err := server.Start(); err != nil {
		_ = store.Close()
		return nil, err
	}
	return store, nil
}

// StateSize returns the bytes in a state directory, without the rejects and the streams that may be there too.
func StateSize(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // files come and go meanwhile
		}
		if entry.IsDir() && (path == filepath.Join(dir, "rejects") || path == filepath.Join(dir, "nats")) {
			return fs.SkipDir
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
