package nats

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
)

// StoreOptions configure OpenStore. The zero value works.
type StoreOptions struct {
	Connection Connection
	// Lane chooses one of the bucket's independent states. They share an Owner.ID.
	Lane int
	// ReadOnly reads the state as it is now, and leaves it to its owner. If there
	// is none, the error is fs.ErrNotExist.
	ReadOnly bool
	// Wait waits for a server that is absent from the start. An open store always waits.
	Wait bool
	// Replicas is for a bucket that has to be created. The default is 3 on a
	// cluster, else 1.
	Replicas int
	// Log is told of outages. The default discards that.
	Log *zap.Logger
}

// A Store is a checkpoint.Store in a JetStream key-value bucket. It needs no
// disk, and keeps a copy of its tables in memory.
type Store struct {
	bucket *bucket

	saving  sync.Mutex
	journal journal
	refusal error // why nothing more can be saved

	mu     sync.RWMutex
	tables tables
}

var _ checkpoint.Store = (*Store)(nil)

// OpenStore opens the state at nats://HOST:PORT/BUCKET, creating it if need be.
// It takes the state over: a process that had it open gets checkpoint.ErrFenced
// from its next save, and can publish nothing that this one does not see.
func OpenStore(ctx context.Context, url string, options StoreOptions) (*Store, error) {
	at, err := parseAddress(url)
	if err != nil {
		return nil, err
	}
	b, err := openBucket(ctx, at, options)
	if err != nil {
		return nil, fmt.Errorf("state %s: %w", at, err)
	}
	s := &Store{bucket: b, journal: newJournal(b)}
	if options.ReadOnly {
		s.refusal = errors.New("the state was opened only for reading")
	} else {
		err = s.journal.claim(ctx)
	}
	if err == nil {
		s.tables, err = s.journal.load(ctx, options.ReadOnly)
	}
	if err != nil {
		b.close()
		return nil, fmt.Errorf("state %s: %w", at, err)
	}
	return s, nil
}

// Owner returns whose state this is, and which opening of it.
func (s *Store) Owner() checkpoint.Owner { return s.journal.owner }

// Blobs returns the lane's blobs.
func (s *Store) Blobs() checkpoint.Blobs { return blobs{s} }

// Capabilities offers Confirm.
func (s *Store) Capabilities() checkpoint.Capabilities {
	return checkpoint.Capabilities{Confirm: s.Confirm}
}

// Close lets go of the connection.
func (s *Store) Close() error {
	s.bucket.close()
	return nil
}

// Get returns a key's value, or nil if there is none.
func (s *Store) Get(_ context.Context, table, key string) ([]byte, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return bytes.Clone(s.tables.values[table][key]), nil
}

// Scan visits a table in key order, as it was when the call began.
func (s *Store) Scan(_ context.Context, table string, visit func(key string, value []byte) error) error {
	s.mu.RLock()
	values := maps.Clone(s.tables.values[table])
	s.mu.RUnlock()
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if err := visit(key, values[key]); err != nil {
			return err
		}
	}
	return nil
}

// Save applies all of delta or none of it, and waits while the server is away.
// Saves may overlap. After one has failed the state has to be opened again.
func (s *Store) Save(ctx context.Context, delta checkpoint.Delta) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	if err := cmp.Or(s.refusal, ctx.Err()); err != nil {
		return err
	}
	s.refusal = s.save(ctx, delta)
	return s.refusal
}

func (s *Store) save(ctx context.Context, delta checkpoint.Delta) error {
	if s.journal.outweighs(s.tables.size) {
		if err := s.journal.compact(ctx, s.tables.encode()); err != nil {
			return err
		}
	}
	encoded := encodeDelta(delta)
	if err := s.journal.append(ctx, encoded, false); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tables.apply(encoded)
}

// Confirm returns checkpoint.ErrFenced if another process has taken the state
// over. A NATS output calls it before it commits a batch.
func (s *Store) Confirm(ctx context.Context) error {
	// A read could be answered by a leader that has been deposed and does not know.
	return s.Save(ctx, nil)
}
