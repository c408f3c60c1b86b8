package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/streamer/streamer/internal/base/disk"
)

// A state directory holds a bbolt database, with a bucket for each table, and a directory of blobs.
const (
	databaseFile = "state.db"
	blobsDir     = "blobs"

	// ownerTable holds the owner's record. Its bucket's sequence number is used to
	// store the checksum of all tables.
	ownerTable = "checkpoint"
	ownerKey   = "owner"

	// manyBytes is how much of the database a call must touch for its pages to be released.
	manyBytes = 128 << 10
)

// A boltStore is a Store in a local directory.
type boltStore struct {
	db     *bbolt.DB
	file   *os.File
	broken atomic.Bool // bbolt has panicked, and may still hold its own locks
	owner  Owner
	blobs  dirBlobs
}

// Open opens the state in a local directory, creating it if need be. It fails
// at once with ErrLocked while another process has it open, and with ErrDamaged
// if its content is not what was saved.
func Open(dir string) (Store, error) { return openOn(disk.OS{}, dir) }

func openOn(fsys disk.FS, dir string) (Store, error) {
	s := &boltStore{blobs: dirBlobs{fsys, filepath.Join(dir, blobsDir)}}
	if err := s.guard(func() error { return s.open(dir) }); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("state %s: %w", dir, err)
	}
	return s, nil
}

func (s *boltStore) open(dir string) (err error) {
	if err := disk.MkdirAll(s.blobs.disk, dir, 0o700); err != nil {
		return err
	}
	release, err := prepareCreation(dir)
	if err != nil {
		return err
	}
	defer release()
	s.db, err = bbolt.Open(filepath.Join(dir, databaseFile), 0o600, &bbolt.Options{
		Timeout:         time.Millisecond, // zero would wait for the lock for ever
		FreelistType:    bbolt.FreelistMapType,
		InitialMmapSize: initialMapSize(),
		OpenFile: func(name string, flag int, perm fs.FileMode) (file *os.File, err error) {
			s.file, err = os.OpenFile(name, flag, perm)
			return s.file, err
		},
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return ErrLocked
	}
	if err != nil {
		return explainOpen(err)
	}
	s.db.AllocSize = 64 << 10 // so that a small state is a small file
	if err := s.db.View(s.loadOwner); err != nil {
		return err
	}
	// This also makes the name of state.db durable.
	if err := disk.MkdirAll(s.blobs.disk, s.blobs.dir, 0o700); err != nil {
		return err
	}
	delta := Delta{}
	delta.Put(ownerTable, ownerKey, s.owner.Record())
	return s.Save(context.Background(), delta)
}

// initialMapSize is how much address space to map at first. It is generous because
// bbolt copies the whole transaction in progress each time the mapping has to grow.
func initialMapSize() int {
	if runtime.GOOS == "windows" { // Windows would make the file as large as the mapping
		return 0
	}
	return 256 << 20
}

// loadOwner verifies the state, and sets s.owner to the saved owner with the next epoch.
func (s *boltStore) loadOwner(tx *bbolt.Tx) (err error) {
	if first, _ := tx.Cursor().First(); first == nil && tx.ID() <= 1 { // nothing was ever saved
		s.owner = NewOwner()
		return nil
	}
	s.owner, err = ParseOwner(get(tx, ownerTable, ownerKey))
	if err != nil {
		return err
	}
	s.owner.Epoch++
	return verify(tx)
}

func (s *boltStore) Owner() Owner { return s.owner }
func (s *boltStore) Blobs() Blobs { return s.blobs }

func (s *boltStore) Capabilities() Capabilities { return Capabilities{Dir: filepath.Dir(s.blobs.dir)} }

func (s *boltStore) Close() error {
	if s.db == nil || s.broken.Load() {
		return s.file.Close()
	}
	return s.db.Close()
}

func (s *boltStore) Get(_ context.Context, table, key string) (value []byte, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		value = bytes.Clone(get(tx, table, key))
		if len(value) > manyBytes {
			releasePages(tx)
		}
		return nil
	})
	return value, err
}

func get(tx *bbolt.Tx, table, key string) []byte {
	if bucket := tx.Bucket([]byte(table)); bucket != nil {
		return bucket.Get([]byte(key))
	}
	return nil
}

func (s *boltStore) Scan(_ context.Context, table string, visit func(string, []byte) error) error {
	return s.db.View(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket([]byte(table))
		if bucket == nil {
			return nil
		}
		defer releasePages(tx)
		return bucket.ForEach(func(key, value []byte) error { return visit(string(key), value) })
	})
}

func (s *boltStore) Save(_ context.Context, delta Delta) error {
	return disk.Advise(s.guard(func() error {
		return s.db.Update(func(tx *bbolt.Tx) error {
			owner, err := tx.CreateBucketIfNotExists([]byte(ownerTable))
			if err != nil {
				return err
			}
			sum := checksum{sum: owner.Sequence()}
			for table, changes := range delta {
				if err := apply(tx, []byte(table), changes, &sum); err != nil {
					return fmt.Errorf("table %s: %w", table, err)
				}
			}
			if sum.bytes > manyBytes {
				releasePages(tx)
			}
			return owner.SetSequence(sum.sum)
		})
	}))
}

func apply(tx *bbolt.Tx, table []byte, changes *Changes, sum *checksum) error {
	if old := tx.Bucket(table); changes.Clear && old != nil {
		cursor := old.Cursor()
		for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
			sum.toggle(table, key, value)
		}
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
	for _, name := range slices.Sorted(maps.Keys(changes.Values)) {
		key, value := []byte(name), changes.Values[name]
		sum.toggle(table, key, bucket.Get(key))
		sum.toggle(table, key, value)
		if value != nil {
			err = bucket.Put(key, value)
		} else {
			err = bucket.Delete(key)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
