package filesink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
)

// A targetState is what is at an atomic output's path before it is published.
type targetState int

const (
	targetAbsent targetState = iota
	targetEmpty
	targetFilled
)

// inspect looks at the output's path, and fails if what is there must not be replaced.
func (a *atomicRename) inspect(ctx context.Context) (targetState, error) {
	info, err := a.store.stat(ctx, a.target)
	if err != nil {
		return targetAbsent, ignoreMissing(err)
	}
	isFolder, filled := info.Kind == filestore.Folder, info.Size > 0
	if isFolder {
		entries, err := a.store.readDir(ctx, a.target)
		if err != nil {
			return targetAbsent, err
		}
		if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == DeltaLog }) {
			return targetFilled, errIsTable
		}
		filled = len(entries) > 0
	}
	switch {
	case !a.single() && !isFolder:
		err = errors.New("it is not a directory: name another output")
	case a.single() && isFolder:
		err = errors.New("it is a directory: end its path in /, or name another output")
	case a.writer.Disk != nil && a.writer.Disk.Pinned(a.target):
		err = fmt.Errorf("a mount point or the current directory cannot be replaced by a rename: name a new path, such as %s", path.Join(a.Path, "result"))
	case !filled:
		return targetEmpty, nil
	case !a.Overwrite:
		err = option.Error("it exists and is not empty: add --overwrite to replace it, or name another output")
	default:
		err = a.checkOverwrite(ctx)
	}
	return targetFilled, err
}

// checkOverwrite allows Overwrite to replace only what holds no input and, if it is
// a folder, only what its manifest lists.
func (a *atomicRename) checkOverwrite(ctx context.Context) error {
	if err := a.checkInputs(a.target); err != nil || a.single() {
		return err
	}
	content, _, err := a.store.readFile(ctx, a.target+"/"+Success)
	if ignoreMissing(err) != nil {
		return err
	}
	manifest, ours := ParseManifest(content)
	return a.checkFiles(ctx, "", func(name string) bool { return ours && (name == Success || manifest.Lists(name)) })
}

// checkFiles fails at the first file in or below a folder of the old output that is not expendable.
func (a *atomicRename) checkFiles(ctx context.Context, folder string, expendable func(name string) bool) error {
	entries, err := a.store.readDir(ctx, a.target+folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		below := folder + "/" + entry.Name()
		if entry.IsDir() {
			if err := a.checkFiles(ctx, below, expendable); err != nil {
				return err
			}
		} else if name := below[1:]; !expendable(name) {
			return option.Errorf("--overwrite replaces only what a replay wrote, which %s is not: move that away, or name another output", name)
		}
	}
	return nil
}
