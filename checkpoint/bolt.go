package checkpoint

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	metaTable = "checkpoint"
	metaKey   = "owner"
)

type meta struct {
	Version int
	Owner
}

type boltStore struct {
	db    *bbolt.DB
	owner Owner
	blobs dirBlobs
}

// Open opens the state in a local directory, creating it if need be. It fails
// at once with ErrLocked while another process has it open.
func Open(dir string) (Store, error) {
	store, err := openBolt(dir)
	if err != nil {
		return nil, fmt.Errorf("state %s: %w", dir, err)
	}
	return store, nil
}

func openBolt(dir string) (*boltStore, error) {
	blobs := dirBlobs(filepath.Join(dir, "blobs"))
	if err := os.MkdirAll(string(blobs), 0o700); err != nil {
		return nil, err
	}
	// A zero timeout would wait for the lock for ever.
	options := &bbolt.Options{Timeout: time.Millisecond, FreelistType: bbolt.FreelistMapType}
	db, err := bbolt.Open(filepath.Join(dir, "state.db"), 0o600, options)
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, ErrLocked
	}
	if err != nil {
		return nil, err
	}
	store := &boltStore{db: db, blobs: blobs}
	if err := errors.Join(store.claim(), syncDir(dir), syncDir(filepath.Dir(dir))); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return store, nil
}

// claim starts a new epoch.
func (s *boltStore) claim() error {
	ctx := context.Background()
	saved, err := s.Get(ctx, metaTable, metaKey)
	if err != nil {
		return err
	}
	current := meta{Version: Version, Owner: NewOwner()}
	if saved != nil {
		if err := json.Unmarshal(saved, &current); err != nil {
			return fmt.Errorf("damaged: %w", err)
		}
		if current.Version > Version {
			return fmt.Errorf("it has format %d and this streamer reads up to %d: upgrade streamer", current.Version, Version)
		}
		current.Epoch++
	}
	s.owner = current.Owner
	encoded, err := json.Marshal(current)
	if err != nil {
		return err
	}
	delta := Delta{}
	delta.Put(metaTable, metaKey, encoded)
	return s.Save(ctx, delta)
}

// NewOwner returns the first owner of a new state.
func NewOwner() Owner { return Owner{ID: strings.ToLower(rand.Text()[:12]), Epoch: 1} }

func (s *boltStore) Owner() Owner { return s.owner }
func (s *boltStore) Blobs() Blobs { return s.blobs }
func (s *boltStore) Close() error { return s.db.Close() }

func (s *boltStore) Get(_ context.Context, table, key string) (value []byte, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		if bucket := tx.Bucket([]byte(table)); bucket != nil {
			value = bytes.Clone(bucket.Get([]byte(key)))
		}
		return nil
	})
	return value, err
}

func (s *boltStore) Scan(_ context.Context, table string, visit func(string, []byte) error) error {
	return s.db.View(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket([]byte(table))
		if bucket == nil {
			return nil
		}
		return bucket.ForEach(func(key, value []byte) error { return visit(string(key), value) })
	})
}

func (s *boltStore) Save(_ context.Context, delta Delta) error {
	return s.db.Update(func(tx *bbolt.Tx) error {
		for table, changes := range delta {
			if err := apply(tx, []byte(table), changes); err != nil {
				return fmt.Errorf("table %s: %w", table, err)
			}
		}
		return nil
	})
}

func apply(tx *bbolt.Tx, table []byte, changes *Changes) error {
	if changes.Clear && tx.Bucket(table) != nil {
		if err := tx.DeleteBucket(table); err != nil {
			return err
		}
	}
	bucket, err := tx.CreateBucketIfNotExists(table)
	if err != nil {
		return err
	}
	bucket.FillPercent = 0.9
	// bbolt splits pages only on commit, so unsorted inserts take quadratic time.
	for _, key := range slices.Sorted(maps.Keys(changes.Values)) {
		if value := changes.Values[key]; value != nil {
			err = bucket.Put([]byte(key), value)
		} else {
			err = bucket.Delete([]byte(key))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
