package filesink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
)

// The entries of an atomic run's work folder.
const (
	newEntry    = "/new" // the output while it is built
	oldEntry    = "/old" // the output that it replaces, for a moment
	spoolsEntry = "/spools"
)

// An atomicRename is the destination of an atomic pipeline in a file system. The
// output, a file or a folder, is built in the hidden folder .NAME.streamer beside its
// path, and takes that path by one rename.
//
// On a filestore.Disk a lock keeps a second run out of the hidden folder. Elsewhere a
// dead run cannot be told from a live one, so each works in a folder of its own in
// there and removes the others', which makes a live one fail.
type atomicRename struct {
	*run
	files hiddenFiles

	target       string // the output's path, through any symbolic links
	hidden, work string // the same on a Disk
	// leave gives up the work folder. It is nil until the run has one.
	leave func(context.Context)

	folders map[string]bool // made in the new output
	spools  int
	omitted bool // there is nothing to publish
}

func (a *atomicRename) Open(ctx context.Context, _ history) (err error) {
	a.target = a.root
	if a.writer.Disk != nil {
		a.target, err = a.writer.Disk.RealPath(a.root)
	} else if withoutHost(a.root) == "" {
		err = errors.New("the root of a store cannot be replaced by a rename: name a folder in it")
	}
	if err != nil {
		return err
	}
	a.hidden = filestore.Join(parentOf(a.target), "."+baseName(a.target)+".streamer")
	for _, other := range *flow.Shared[pipelineOutputs](a.stage.Pipeline()) {
		if other != a.output && other.shape != streamShape && a.holds(a.target, other.root) {
			return fmt.Errorf("it is put in place as a whole, so it cannot hold the output %s too: name a path beside it", other.Path)
		}
	}
	if _, err := a.inspect(ctx); err != nil || a.writer.Disk == nil {
		return err
	}
	return a.writer.Disk.CheckWritable(parentOf(a.target))
}

func (a *atomicRename) Sweep(ctx context.Context, _ []partRef[hiddenFile]) error {
	if a.OmitEmpty {
		if _, err := a.store.stat(ctx, a.hidden); err != nil {
			return ignoreMissing(err)
		}
	}
	return a.enter(ctx)
}

// enter makes the work folder, unless the run has it, and clears what killed runs left.
func (a *atomicRename) enter(ctx context.Context) error {
	if a.leave != nil {
		return nil
	}
	if _, err := a.store.stat(ctx, parentOf(a.target)); err != nil {
		if err := a.store.mkdirAll(ctx, parentOf(a.target)); err != nil {
			return err
		}
	}
	takeOver := a.evictOthers
	if a.writer.Disk != nil {
		takeOver = a.lock
	}
	if err := takeOver(ctx); err != nil {
		return err
	}
	if _, err := a.inspect(ctx); err != nil || a.single() { // an old output may have been put back
		return err
	}
	a.folders = map[string]bool{".": true}
	return a.store.mkdir(ctx, a.work+newEntry)
}

func (a *atomicRename) lock(ctx context.Context) error {
	unlock, err := a.writer.Disk.LockFolder(a.hidden)
	if errors.Is(err, filestore.ErrLocked) {
		return errors.New("another run is writing it: wait for that, or name another output")
	}
	if err != nil {
		return err
	}
	a.work, a.leave = a.hidden, func(context.Context) { unlock() }
	return a.clear(ctx, a.store, a.work)
}

// evictOthers renames each other run's folder before it clears it. That run can then
// neither add to its output nor publish a part of it.
func (a *atomicRename) evictOthers(ctx context.Context) error {
	a.work = a.hidden + "/" + a.owner.ID
	a.leave = func(ctx context.Context) { _ = a.store.quick().delete(ctx, a.work) }
	if err := cmp.Or(a.store.mkdir(ctx, a.hidden), a.store.mkdir(ctx, a.work)); err != nil {
		return err
	}
	entries, err := a.store.readDir(ctx, a.hidden)
	if err != nil {
		return err
	}
	for i, entry := range entries {
		if entry.Name() == a.owner.ID {
			continue
		}
		evicted := a.work + "-" + strconv.Itoa(i)
		if err := ignoreMissing(a.store.rename(ctx, a.hidden+"/"+entry.Name(), evicted)); err != nil {
			return err
		}
		if err := a.clear(ctx, a.store, evicted); err != nil {
			return err
		}
		if err := a.store.delete(ctx, evicted); err != nil {
			return err
		}
	}
	return nil
}

// clear empties a work folder. An old output that was moved aside, and whose place
// nothing took, is put back.
func (a *atomicRename) clear(ctx context.Context, store connection, work string) error {
	_, err := store.stat(ctx, work+oldEntry)
	if err == nil {
		err = disk.Ignore(store.rename(ctx, work+oldEntry, a.target), fs.ErrExist)
	}
	if ignoreMissing(err) != nil {
		return err
	}
	return cmp.Or(store.deleteAll(ctx, work+newEntry), store.deleteAll(ctx, work+oldEntry), store.deleteAll(ctx, work+spoolsEntry))
}

func (a *atomicRename) Create(ctx context.Context, name string, seal sealFunc) (draft[hiddenFile], error) {
	if err := a.enter(ctx); err != nil {
		return nil, err
	}
	folder := path.Dir(name)
	if err := a.makeFolder(ctx, folder); err != nil {
		return nil, explainRemoval(err)
	}
	if seal != nil && a.writer.Disk != nil {
		a.spools++
		if a.spools == 1 {
			if err := a.store.mkdir(ctx, a.work+spoolsEntry); err != nil {
				return nil, err
			}
		}
	}
	file := strings.TrimSuffix(a.work+newEntry+"/"+name, "/")
	return a.files.create(ctx, file, a.work+spoolsEntry+"/"+strconv.Itoa(a.spools), seal, folder == ".")
}

func (a *atomicRename) makeFolder(ctx context.Context, folder string) error {
	if folder == "." || a.folders[folder] {
		return nil
	}
	if err := a.makeFolder(ctx, path.Dir(folder)); err != nil {
		return err
	}
	a.folders[folder] = true
	return a.store.mkdir(ctx, a.work+newEntry+"/"+folder)
}

func (*atomicRename) Resume(context.Context, partRef[hiddenFile], sealFunc) (hiddenFile, error) {
	return hiddenFile{}, errors.ErrUnsupported // an atomic pipeline has no state
}

func (a *atomicRename) Prepare(ctx context.Context, commit commit[hiddenFile]) error {
	found, err := a.inspect(ctx)
	// Without records, an earlier run's output must still not pass for this one's.
	a.omitted = a.OmitEmpty && len(commit.Parts) == 0 && found != targetFilled
	if err != nil || a.omitted {
		return err
	}
	if err := a.enter(ctx); err != nil {
		return err
	}
	switch {
	case !a.single():
		err = a.store.writeFile(ctx, a.work+newEntry+"/"+Success, commit.manifest())
	case len(commit.Parts) == 0:
		err = a.store.writeFile(ctx, a.work+newEntry, nil)
	}
	if err == nil && found != targetAbsent && a.writer.Disk != nil {
		err = a.writer.Disk.CopyMode(a.target, a.work+newEntry)
	}
	if err != nil {
		return explainRemoval(err)
	}
	return syncFolders(ctx, a.store, a.work+newEntry, slices.Collect(maps.Keys(a.folders)))
}

func (a *atomicRename) Publish(ctx context.Context, _ commit[hiddenFile]) error {
	if a.omitted {
		return nil
	}
	err := a.store.rename(ctx, a.work+newEntry, a.target)
	if errors.Is(err, fs.ErrExist) {
		err = a.replace(ctx)
	}
	if err != nil {
		return explainRemoval(err)
	}
	return a.store.syncFolder(ctx, parentOf(a.target))
}

// replace puts the new output in the place of an old one, which inspect has allowed.
func (a *atomicRename) replace(ctx context.Context) error {
	if !a.Overwrite && !a.single() {
		// This fails if the folder is no longer empty.
		if err := a.store.delete(ctx, a.target); err != nil {
			return err
		}
		return a.store.rename(ctx, a.work+newEntry, a.target)
	}
	if a.writer.Disk != nil {
		if err := a.writer.Disk.Replace(a.work+newEntry, a.target); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	// It takes two renames. After a crash between them, clear must find the old
	// output, so the way to the work folder has to be durable first.
	for folder := a.work; folder != parentOf(a.target); folder = parentOf(folder) {
		if err := a.store.syncFolder(ctx, parentOf(folder)); err != nil {
			return err
		}
	}
	if err := a.store.rename(ctx, a.target, a.work+oldEntry); err != nil {
		return err
	}
	return a.store.rename(ctx, a.work+newEntry, a.target)
}

func (a *atomicRename) Close() error {
	a.files.close()
	if a.leave == nil {
		return nil
	}
	ctx, cancel := a.store.cleanupContext(context.Background(), 0)
	defer cancel()
	store := a.store.quick()
	err := a.clear(ctx, store, a.work)
	a.leave(ctx)
	_ = store.delete(ctx, a.hidden) // the next run may already be in it
	if isUnavailable(err) || ctx.Err() != nil {
		return nil // the next run clears it
	}
	return err
}
