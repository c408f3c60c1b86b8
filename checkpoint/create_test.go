package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// newDatabase returns the bytes of the write with which bbolt creates a database.
func newDatabase(t *testing.T) []byte {
	path := filepath.Join(t.TempDir(), databaseFile)
	db, err := bbolt.Open(path, 0o600, nil)
	expect.NoError(t, err)
	expect.NoError(t, db.Close())
	content, err := os.ReadFile(path)
	expect.NoError(t, err)
	return content
}

func stateWith(t *testing.T, database []byte) (dir string) {
	dir = t.TempDir()
	expect.NoError(t, os.WriteFile(filepath.Join(dir, databaseFile), database, 0o600))
	return dir
}

func TestInterruptedCreationStartsAgain(t *testing.T) {
	whole, page := newDatabase(t), os.Getpagesize()
	leftovers := map[string][]byte{}
	for _, size := range []int{0, 1, 70, 512, page, page + 70, 2 * page, 3 * page, len(whole) - 1, len(whole)} {
		leftovers[fmt.Sprintf("the first %d bytes", size)] = whole[:size]
	}
	// After a power cut the file can have its length, with any of its pages unwritten.
	for lost := 1; lost < 1<<initialPages; lost++ {
		content := bytes.Clone(whole)
		for id := range initialPages {
			if lost>>id&1 == 1 {
				clear(content[id*page:][:page])
			}
		}
		leftovers[fmt.Sprintf("without the pages %04b", lost)] = content
	}
	for name, content := range leftovers {
		t.Run(name, func(t *testing.T) {
			dir := stateWith(t, content)
			for epoch := range uint64(2) {
				store, err := Open(dir)
				expect.NoError(t, err)
				expect.Equal(t, store.Owner().Epoch, epoch+1)
				expect.NoError(t, store.Close())
			}
		})
	}
}

func TestUsedStateIsNotTakenForAnInterruptedCreation(t *testing.T) {
	saved, _ := savedState(t)
	page := os.Getpagesize()
	for name, c := range map[string]struct {
		content  []byte
		hasBlobs bool
	}{
		"emptied":                 {nil, true},
		"cut in its first page":   {saved[:30], true},
		"cut, and without blobs/": {saved[:2*page], false},
		"another kind of file":    {[]byte("notes"), false},
	} {
		dir := stateWith(t, c.content)
		if c.hasBlobs {
			expect.NoError(t, os.Mkdir(filepath.Join(dir, blobsDir), 0o700))
		}
		_, err := Open(dir)
		if after, _ := os.ReadFile(filepath.Join(dir, databaseFile)); !errors.Is(err, ErrDamaged) || !bytes.Equal(after, c.content) {
			t.Errorf("%s: got %v, and a file of %d bytes", name, err, len(after))
		}
	}
}

func TestProcessesThatRaceToCreateAStateShareOne(t *testing.T) {
	half := newDatabase(t)[:2*os.Getpagesize()]
	for range 10 {
		dir, owners := stateWith(t, half), make([]Owner, 4)
		var all sync.WaitGroup
		for i := range owners {
			all.Go(func() {
				store, err := Open(dir)
				for errors.Is(err, ErrLocked) {
					store, err = Open(dir)
				}
				if err == nil {
					owners[i], err = store.Owner(), store.Close()
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		for _, owner := range owners {
			expect.Equal(t, owner.ID, owners[0].ID)
		}
	}
}
