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

// A checksum is the exclusive or of every entry's hash, so a save can update it
// from the changes alone. bbolt itself has no checksum on data, and a flipped bit
// in a saved offset would drop or repeat records.
type checksum struct {
	sum  uint64
	hash xxhash.Digest
	// bytes counts the values that it has read.
	bytes int
}

// toggle adds an entry to the sum, or removes it if it was added before. It ignores a nil value.
func (c *checksum) toggle(table, key, value []byte) {
	if value == nil {
		return
	}
	c.hash.ResetWithSeed(uint64(len(table))<<32 | uint64(len(key)))
	for _, field := range [...][]byte{table, key, value} {
		_, _ = c.hash.Write(field)
	}
	c.sum ^= c.hash.Sum64()
	c.bytes += len(value)
}

// verify checks all of a state: its entries, and then the pages that hold them.
// bbolt's Check comes last, as it runs on a goroutine that guard does not cover.
func verify(tx *bbolt.Tx) error {
	var sum checksum
	err := tx.ForEach(func(table []byte, bucket *bbolt.Bucket) error {
		index := bucket.Cursor()
		return bucket.ForEach(func(key, value []byte) error {
			if found, _ := index.Seek(key); !bytes.Equal(found, key) {
				return ErrDamaged
			}
			sum.toggle(table, key, value)
			if sum.bytes > 64*manyBytes {
				sum.bytes = 0
				releasePages(tx)
			}
			return nil
		})
	})
	if err != nil || sum.sum != tx.Bucket([]byte(ownerTable)).Sequence() {
		return fmt.Errorf("%w (its checksum is wrong)", ErrDamaged)
	}
	// A damaged page can claim to be huge, and Check would allocate memory for all of it.
	for id, pages := 2, int(tx.Size())/tx.DB().Info().PageSize; id < pages; id++ {
		page, err := tx.Page(id)
		if err == nil && page.Type != "free" {
			id += page.OverflowCount
		}
		if err != nil || id >= pages {
			return fmt.Errorf("%w (a page runs past the end)", ErrDamaged)
		}
	}
	for range tx.Check(bbolt.WithKVStringer(noQuoting{})) {
		err = fmt.Errorf("%w (its pages do not fit together)", ErrDamaged)
	}
	return err
}

// noQuoting keeps Check from reading keys and values for its messages, since their lengths may be damaged.
type noQuoting struct{}

func (noQuoting) KeyToString([]byte) string   { return "" }
func (noQuoting) ValueToString([]byte) string { return "" }

// guard calls f, and returns ErrDamaged if it panics. bbolt panics on a damaged page,
// and causes a memory fault on a page past the end of a truncated file.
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

// explainOpen adds advice to an error of the operating system. Any other error from
// bbolt.Open means that the file is damaged.
func explainOpen(err error) error {
	if _, ok := errors.AsType[syscall.Errno](err); ok {
		return disk.Advise(err)
	}
	return fmt.Errorf("%w (%w)", ErrDamaged, err)
}
