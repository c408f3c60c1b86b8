package localfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/streamer/streamer/connectors/filestore"
)

func written(t *testing.T, path, content string) filestore.Info {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	info, err := stat(filepath.ToSlash(path))
	if err != nil {
		t.Fatal(err)
	}
	return info
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func TestChangedFileIsNeitherOpenedNorRemoved(t *testing.T) {
	local, path := new(FS), filepath.Join(t.TempDir(), "a")
	listed := written(t, path, "long")
	written(t, path, "cut")
	if _, err := local.Open(t.Context(), listed); !errors.Is(err, filestore.ErrChanged) {
		t.Errorf("opening gave %v", err)
	}
	if err := local.Remove(t.Context(), listed); !errors.Is(err, filestore.ErrChanged) {
		t.Errorf("removing gave %v", err)
	}
	holds(t, path, "cut")
}

func TestFileThatIsPutBackOverwritesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a.csv")
	err := new(FS).removeBy(written(t, path, "old"), func(string) error {
		written(t, path, "new")
		return filestore.ErrChanged
	})
	kept, _ := filepath.Glob(filepath.Join(dir, "a~*.csv"))
	if !errors.Is(err, filestore.ErrChanged) || len(kept) != 1 {
		t.Fatalf("%v, and kept %v", err, kept)
	}
	holds(t, path, "new")
	holds(t, kept[0], "old")
}

func TestMove(t *testing.T) {
	destinations := []string{t.TempDir()}
	if runtime.GOOS == "linux" { // usually another file system
		if dir, err := os.MkdirTemp("/dev/shm", "streamer-"); err == nil {
			defer os.RemoveAll(dir)
			destinations = append(destinations, dir)
		}
	}
	for _, destination := range destinations {
		local, from, to := new(FS), filepath.Join(t.TempDir(), "a"), filepath.ToSlash(destination)+"/sub/a"
		if err := local.Move(t.Context(), written(t, from, "first"), to); err != nil {
			t.Fatal(err)
		}
		if left, _ := os.ReadDir(filepath.Dir(from)); len(left) != 0 {
			t.Errorf("left %v", left)
		}
		if err := local.Move(t.Context(), written(t, from, "second"), to); !errors.Is(err, fs.ErrExist) {
			t.Errorf("a taken name gave %v", err)
		}
		holds(t, from, "second")
		holds(t, to, "first")
	}
}

func TestLongFolderIsListedOnce(t *testing.T) {
	const count = 9000 // more than two batches
	dir := t.TempDir()
	for i := range count {
		if err := os.WriteFile(fmt.Sprintf("%s/%d", dir, i), nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	visits, seen := 0, map[string]bool{}
	err := new(FS).List(t.Context(), filestore.ListOptions{Folder: dir}, func(info filestore.Info) error {
		visits, seen[info.Path] = visits+1, true
		return info.Err
	})
	if err != nil || visits != count || len(seen) != count {
		t.Errorf("%d visits to %d files, %v", visits, len(seen), err)
	}
}
