// Package natsstore is a checkpoint.Store in a JetStream key-value bucket. Tables are
// kept in memory and saved as a journal of deltas. Blobs are stored in pieces.
package natsstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// Options configure Open. The zero value works.
type Options struct {
	Connection natsclient.Connection
	// Lane chooses one of the bucket's independent states. They share an Owner.ID.
	Lane int
	// ReadOnly reads the state as it is now, without taking it over. If there is no
	// state, the error is fs.ErrNotExist.
	ReadOnly bool
	// Wait waits for a server that is absent from the start. An open store always waits.
	Wait bool
	// Replicas is for a bucket that has to be created. The default is 3 on a
	// cluster, else 1.
	Replicas int
	// Log is told of outages. It may be nil.
	Log *zap.Logger
	// Down, if set, is true while the server cannot be reached.
	Down *atomic.Bool
}

// A Store is one lane of a bucket.
type Store struct {
	bucket *bucket

	saving  sync.Mutex
	journal journal
	saveErr error // once set, every later save fails with it

	mu     sync.RWMutex
	tables tables
}

var _ checkpoint.Store = (*Store)(nil)

// Open opens the state at nats://HOST:PORT/BUCKET, creating it if need be. It takes the
// state over: a process that had it open gets checkpoint.ErrFenced from its next save.
func Open(ctx context.Context, url string, options Options) (*Store, error) {
	address, err := natsclient.ParseAddress(url)
	if err != nil {
		return nil, err
	}
	b, err := openBucket(ctx, address, options)
	if err != nil {
		return nil, fmt.Errorf("state %s: %w", address, err)
	}
	s := &Store{bucket: b, journal: newJournal(b)}
	if options.ReadOnly {
		s.saveErr = errors.New("the state was opened only for reading")
	} else {
		err = s.journal.claim(ctx)
	}
	if err == nil {
		s.tables, err = s.journal.load(ctx, options.ReadOnly)
	}
	if err != nil {
		b.Close()
		return nil, fmt.Errorf("state %s: %w", address, err)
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

// Close closes the connection, unless it is shared.
func (s *Store) Close() error {
	s.bucket.Close()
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
	if err := cmp.Or(s.saveErr, ctx.Err()); err != nil {
		return err
	}
	s.saveErr = s.save(ctx, delta)
	return s.saveErr
}

func (s *Store) save(ctx context.Context, delta checkpoint.Delta) error {
	if s.journal.snapshotDue(s.tables.size) {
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
// over.
func (s *Store) Confirm(ctx context.Context) error {
	// It writes, because a read could be answered by a former leader that has not yet
	// noticed the election.
	return s.Save(ctx, nil)
}

// CheckOwner is like Confirm, but only reads. So it may miss a takeover that has just happened.
func (s *Store) CheckOwner(ctx context.Context) error {
	last, _, err := s.journal.newest(ctx)
	if err == nil && last.owner.Epoch > s.Owner().Epoch {
		return checkpoint.ErrFenced
	}
	return err
}
