package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"runtime/debug"
	"syscall"

	"github.com/cespare/xxhash/v2"
	"go.etcd.io/bbolt"

	"github.com/streamer/streamer/internal/base/disk"
)

// A digest is the exclusive or of every entry's hash, so a save updates it from
// what changed. bbolt itself has no checksum on data, and a flipped bit in an
// offset would drop or repeat records.
type digest struct {
	sum  uint64
	hash xxhash.Digest
}

// toggle adds an entry, or takes it out again. A nil value is no entry.
func (d *digest) toggle(table, key, value []byte) {
	if value == nil {
		return
	}
	d.hash.ResetWithSeed(uint64(len(table))<<32 | uint64(len(key)))
	for _, field := range [...][]byte{table, key, value} {
		_, _ = d.hash.Write(field)
	}
	d.sum ^= d.hash.Sum64()
}

// verify checks all of a state: its entries, and then the pages that hold them.
// bbolt's Check comes last, as it runs on a goroutine that guard does not cover.
func verify(tx *bbolt.Tx) error {
	var sum digest
	err := tx.ForEach(func(table []byte, bucket *bbolt.Bucket) error {
		index := bucket.Cursor()
		return bucket.ForEach(func(key, value []byte) error {
			if found, _ := index.Seek(key); !bytes.Equal(found, key) {
				return ErrDamaged
			}
			sum.toggle(table, key, value)
			return nil
		})
	})
	if err != nil || sum.sum != tx.Bucket([]byte(ownerTable)).Sequence() {
		return fmt.Errorf("%w (its checksum is wrong)", ErrDamaged)
	}
	// Check would spend memory on every page of a length that cannot be true.
	for id, pages := 2, int(tx.Size())/tx.DB().Info().PageSize; id < pages; id++ {
		page, err := tx.Page(id)
		if err == nil && page.Type != "free" {
			id += page.OverflowCount
		}
		if err != nil || id >= pages {
			return fmt.Errorf("%w (a page runs past the end)", ErrDamaged)
		}
	}
	for range tx.Check(bbolt.WithKVStringer(unread{})) {
		err = fmt.Errorf("%w (its pages do not fit together)", ErrDamaged)
	}
	return err
}

// unread keeps Check from quoting keys, whose lengths may be wrong.
type unread struct{}

func (unread) KeyToString([]byte) string   { return "" }
func (unread) ValueToString([]byte) string { return "" }

// guard turns into an error what bbolt does on a damaged page, or on one past
// the end of a file that was cut short.
func (s *boltStore) guard(f func() error) (err error) {
	if s.broken.Load() {
		return ErrDamaged
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			s.broken.Store(true)
			err = fmt.Errorf("%w (a page is unreadable)", ErrDamaged)
		}
	}()
	return f()
}

// explainOpen tells the system's errors from bbolt's verdicts on the file.
func explainOpen(err error) error {
	if _, ok := errors.AsType[syscall.Errno](err); ok {
		return disk.Advise(err)
	}
	return fmt.Errorf("%w (%w)", ErrDamaged, err)
}
