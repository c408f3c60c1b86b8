package fs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
)

// inspect returns what is at the path, if anything, and whether that has any
// content. It fails if that must not be replaced.
func (w *wholeOutput) inspect() (info os.FileInfo, filled bool, err error) {
	if info, err = os.Stat(w.path); err != nil {
		return nil, false, disk.Ignore(err, os.ErrNotExist)
	}
	if !w.single && !info.IsDir() {
		return nil, false, errors.New("it is not a directory: name another output")
	}
	filled = info.Size() > 0
	if info.IsDir() {
		entries, err := os.ReadDir(w.path)
		if err != nil {
			return nil, false, err
		}
		filled = len(entries) > 0
	}
	here, _ := os.Stat(".")
	switch {
	case disk.IsMount(w.path), os.SameFile(info, here):
		err = fmt.Errorf("a mount point or the current directory cannot be replaced by a rename: name a new path, such as %s",
			filepath.Join(w.options.Path, "result"))
	case filled && !w.options.Overwrite:
		err = errors.New("it exists and is not empty: add --overwrite to replace it, or name another output")
	case filled:
		err = w.checkExpendable(info)
	}
	return info, filled, err
}

// checkExpendable allows Overwrite only what holds no input and, if it is a
// directory, only what its manifest lists.
func (w *wholeOutput) checkExpendable(info os.FileInfo) error {
	for _, input := range w.options.Inputs {
		if w.covers(input) {
			return fmt.Errorf("--overwrite would remove the input %s: name another output", input)
		}
	}
	if !info.IsDir() {
		return nil
	}
	content, err := os.ReadFile(filepath.Join(w.path, filesink.Success))
	if disk.Ignore(err, os.ErrNotExist) != nil {
		return err
	}
	manifest, ours := filesink.ParseManifest(content)
	return filepath.WalkDir(w.path, func(file string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if name := filepath.ToSlash(file[len(w.path)+1:]); !ours || name != filesink.Success && !manifest.Lists(name) {
			return fmt.Errorf("--overwrite replaces only what a replay wrote, which %s is not: move that away, or name another output", name)
		}
		return nil
	})
}

// covers reports whether name is the output or lies in it.
func (w *wholeOutput) covers(name string) bool {
	resolved, err := outputRealPath(name)
	return err == nil && (resolved == w.path || strings.HasPrefix(resolved, w.path+string(filepath.Separator)))
}

// outputRealPath resolves the symbolic links in as much of a path as exists.
func outputRealPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(name)
	if !errors.Is(err, os.ErrNotExist) || filepath.Dir(name) == name {
		return resolved, err
	}
	if target, err := os.Readlink(name); err == nil {
		return "", fmt.Errorf("%s is a link to %s, which is missing: create that, or name it as the output", name, target)
	}
	parent, err := outputRealPath(filepath.Dir(name))
	return filepath.Join(parent, filepath.Base(name)), err
}
