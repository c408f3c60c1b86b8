package disk

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// The system reports a failed sync once. Had the background sync swallowed it, the
// next would succeed with the data gone.
func TestFailedBackgroundSyncIsKept(t *testing.T) {
	created, err := OS{}.Create(filepath.Join(t.TempDir(), "part"), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	file := created.(*osFile)
	sound := file.file
	if err := file.Sync(); err != nil {
		t.Fatal(err)
	}

	file.file, err = os.Open(sound.Name())
	if err != nil {
		t.Fatal(err)
	}
	if err := file.file.Close(); err != nil {
		t.Fatal(err)
	}
	file.StartSync()
	file.busy.Lock() // waits for the background sync, which fails
	file.file = sound
	file.busy.Unlock()

	for i, call := range []func() error{file.Sync, file.Sync, file.Close} {
		if err := call(); !errors.Is(err, os.ErrClosed) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}
