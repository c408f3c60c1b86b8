package fs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
)

// A wholeOutput is that of an atomic pipeline. It is built in a locked, hidden
// directory beside its path, and takes that path by one rename.
type wholeOutput struct {
	*drafts
	options Output
	single  bool
	others  []string // the paths of the pipeline's other outputs

	path    string // absolute, and through any symbolic links
	staging string
	unlock  func()          // set once staging is ours
	folders map[string]bool // made below staging/new
	spools  int
	omitted bool
}

// The entries of the staging directory.
const (
	wholeLock   = "lock"
	wholeNew    = "new"
	wholeOld    = "old"
	wholeSpools = "spools"
)

func (w *wholeOutput) staged(entry string) string { return filepath.Join(w.staging, entry) }

func (w *wholeOutput) Open(context.Context, filesink.Past) (err error) {
	if w.path, err = outputRealPath(w.options.Path); err != nil {
		return err
	}
	w.staging = filepath.Join(filepath.Dir(w.path), "."+filepath.Base(w.path)+".streamer")
	if i := slices.IndexFunc(w.others, w.covers); i >= 0 {
		return fmt.Errorf("it is put in place as a whole, so it cannot hold the output %s too: name a path beside it", w.others[i])
	}
	if _, _, err := w.inspect(); err != nil {
		return err
	}
	return outputWritable(filepath.Dir(w.path))
}

func (w *wholeOutput) Sweep(context.Context, []filesink.Part[staged]) error {
	if _, err := os.Lstat(w.staging); w.options.OmitEmpty && err != nil {
		return nil
	}
	return w.claim()
}

// claim takes the staging directory, and clears what a killed run left in it.
func (w *wholeOutput) claim() (err error) {
	if w.unlock != nil {
		return nil
	}
	if _, err := os.Stat(filepath.Dir(w.path)); err != nil {
		if err := disk.MkdirAll(w.disk, filepath.Dir(w.path), 0o777); err != nil {
			return err
		}
	}
	if err := disk.Ignore(w.disk.Mkdir(w.staging, 0o700), os.ErrExist); err != nil {
		return err
	}
	if info, err := os.Lstat(w.staging); err != nil || !info.IsDir() {
		return cmp.Or(err, fmt.Errorf("%s is in the way: remove it", w.staging))
	}
	if w.unlock, err = disk.Lock(w.staged(wholeLock)); errors.Is(err, disk.ErrLocked) {
		return errors.New("another run is writing it: wait for that, or name another output")
	} else if err != nil {
		return err
	}
	if err := w.clear(); err != nil {
		return err
	}
	if _, _, err := w.inspect(); err != nil { // clear may have put an output back
		return err
	}
	if w.single {
		return nil
	}
	w.folders = map[string]bool{".": true}
	return w.disk.Mkdir(w.staged(wholeNew), 0o777)
}

// clear empties the staging directory. An old output that was moved aside, and
// whose place nothing took, is put back.
func (w *wholeOutput) clear() error {
	if _, err := os.Lstat(w.staged(wholeOld)); err == nil {
		if err := disk.Ignore(w.disk.Rename(w.staged(wholeOld), w.path), os.ErrExist); err != nil {
			return err
		}
	}
	return cmp.Or(w.disk.RemoveAll(w.staged(wholeNew)), w.disk.RemoveAll(w.staged(wholeOld)), w.disk.RemoveAll(w.staged(wholeSpools)))
}

func (w *wholeOutput) Create(ctx context.Context, name string, seal filesink.Seal) (filesink.Draft[staged], error) {
	if err := w.claim(); err != nil {
		return nil, err
	}
	folder := path.Dir(name)
	if err := w.makeFolder(folder); err != nil {
		return nil, err
	}
	if seal != nil {
		if w.spools++; w.spools == 1 {
			if err := w.disk.Mkdir(w.staged(wholeSpools), 0o700); err != nil {
				return nil, err
			}
		}
	}
	spool := filepath.Join(w.staged(wholeSpools), strconv.Itoa(w.spools))
	return w.create(ctx, filepath.Join(w.staged(wholeNew), name), spool, seal, folder == ".")
}

func (w *wholeOutput) makeFolder(folder string) error {
	if folder == "." || w.folders[folder] {
		return nil
	}
	if err := w.makeFolder(path.Dir(folder)); err != nil {
		return err
	}
	w.folders[folder] = true
	return outputMkdir(w.disk, filepath.Join(w.staged(wholeNew), folder))
}

func (*wholeOutput) Resume(context.Context, filesink.Part[staged], filesink.Seal) (staged, error) {
	return staged{}, errors.ErrUnsupported // an atomic pipeline has no state
}

func (w *wholeOutput) Prepare(ctx context.Context, commit filesink.Commit[staged]) error {
	old, filled, err := w.inspect()
	// Without records, an earlier run's must still not pass for this one's.
	if w.omitted = w.options.OmitEmpty && len(commit.Parts) == 0 && !filled; err != nil || w.omitted {
		return err
	}
	if err := w.claim(); err != nil {
		return err
	}
	switch {
	case !w.single:
		err = w.writeFile(filepath.Join(w.staged(wholeNew), filesink.Success), commit.Manifest())
	case len(commit.Parts) == 0:
		err = w.writeFile(w.staged(wholeNew), nil)
	}
	if err != nil {
		return err
	}
	if old != nil {
		if err := os.Chmod(w.staged(wholeNew), old.Mode()); err != nil {
			return err
		}
	}
	return outputSyncDirs(ctx, w.disk, w.staged(wholeNew), slices.Collect(maps.Keys(w.folders)))
}

func (w *wholeOutput) writeFile(name string, content []byte) error {
	file, err := w.disk.Create(name, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return cmp.Or(err, disk.Finish(file))
}

func (w *wholeOutput) Publish(context.Context, filesink.Commit[staged]) error {
	if w.omitted {
		return nil
	}
	err := w.disk.Rename(w.staged(wholeNew), w.path)
	if errors.Is(err, os.ErrExist) {
		err = w.replace()
	}
	if err != nil {
		return err
	}
	return w.disk.SyncDir(filepath.Dir(w.path))
}

func (w *wholeOutput) replace() error {
	if !w.options.Overwrite && !w.single {
		// Remove fails if the directory is no longer empty.
		if err := w.disk.Remove(w.path); err != nil {
			return err
		}
		return w.disk.Rename(w.staged(wholeNew), w.path)
	}
	if err := w.disk.Replace(w.staged(wholeNew), w.path); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// In two steps, then. After a crash between them, clear finds the old output.
	if err := w.disk.SyncDir(filepath.Dir(w.path)); err != nil {
		return err
	}
	if err := w.disk.Rename(w.path, w.staged(wholeOld)); err != nil {
		return err
	}
	return w.disk.Rename(w.staged(wholeNew), w.path)
}

func (w *wholeOutput) Close() error {
	w.release()
	if w.unlock == nil {
		return nil
	}
	err := w.clear()
	w.unlock()
	_ = w.disk.Remove(w.staging) // the next run may already be in it
	return err
}
