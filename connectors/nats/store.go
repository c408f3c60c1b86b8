package nats

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/nats/natsclient"
	"github.com/streamer/streamer/internal/nats/natsstore"
)

// StoreOptions configure OpenStore. The zero value works.
type StoreOptions struct {
	Connection Connection
	// Wait waits for a server that is absent from the start. An open store always waits.
	Wait bool
	// Replicas is for a bucket that has to be created. The default is 3 on a
	// cluster, else 1.
	Replicas int
	// Log is told of outages. The default discards that.
	Log *zap.Logger
	// Down, if set, is true while the server cannot be reached.
	Down *atomic.Bool
}

// A Store is a checkpoint.Store in a JetStream key-value bucket. It needs no
// disk, and keeps a copy of its tables in memory.
type Store struct{ checkpoint.Store }

// OpenStore opens the state at nats://HOST:PORT/BUCKET, creating it if need be.
// It takes the state over: a process that had it open gets checkpoint.ErrFenced
// from its next save, and can publish nothing that this one does not see.
func OpenStore(ctx context.Context, url string, options StoreOptions) (*Store, error) {
	store, err := natsstore.Open(ctx, url, natsstore.Options{
		Connection: natsclient.Connection(options.Connection), Wait: options.Wait, Replicas: options.Replicas, Log: options.Log, Down: options.Down,
	})
	if err != nil {
		return nil, err
	}
	return &Store{store}, nil
}

// Confirm returns checkpoint.ErrFenced if another process has taken the state over.
func (s *Store) Confirm(ctx context.Context) error { return s.Capabilities().Confirm(ctx) }
