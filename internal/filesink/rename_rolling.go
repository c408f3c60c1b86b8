package filesink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/base/option"
)

// progressFormat is the name of the empty file that holds a lane's progress.
const progressFormat = "begun-%d"

// A laneFolder is the claimRecord in a file system: the hidden folder
// .streamer-STATE-OUTPUT/LANE. The lane's unpublished parts wait in it.
type laneFolder struct {
	*run
	claim, folder string
}

func newLaneFolder(r *run) laneFolder {
	claim := r.path(claimName(r.owner, r.stage.StateID()))
	return laneFolder{run: r, claim: claim, folder: claim + "/" + strconv.Itoa(r.owner.Lane)}
}

func (l laneFolder) file(name string) string { return l.folder + "/" + name }

func (l laneFolder) read(ctx context.Context) (found progress, err error) {
	entries, err := l.store.readDir(ctx, l.folder)
	for _, entry := range entries {
		var begun uint64
		if _, err := fmt.Sscanf(entry.Name(), progressFormat, &begun); err == nil {
			found.begun = max(found.begun, begun)
		}
	}
	return found, err
}

// create makes each level by itself, since one that a killed run made may not be durable.
func (l laneFolder) create(ctx context.Context) error {
	for _, folder := range []string{l.root, l.claim, l.folder} {
		if err := l.store.mkdirAll(ctx, folder); err != nil {
			return err
		}
	}
	return nil
}

// update needs no sync: progress that lags only lets an old copy of the state go unnoticed.
func (l laneFolder) update(ctx context.Context, from, to progress) error {
	if to.begun <= from.begun {
		return nil
	}
	next := l.file(fmt.Sprintf(progressFormat, to.begun))
	err := l.store.rename(ctx, l.file(fmt.Sprintf(progressFormat, from.begun)), next)
	if errors.Is(err, fs.ErrNotExist) {
		err = l.store.writeFile(ctx, next, nil)
	}
	return l.explain(disk.Ignore(err, fs.ErrExist))
}

// remove spares the folders of other lanes, and one that holds anything that a later run could use.
func (l laneFolder) remove(ctx context.Context) error {
	store := l.store.quick()
	if !l.durable {
		return store.deleteAll(ctx, l.claim)
	}
	if err := store.delete(ctx, l.folder); err != nil {
		return err
	}
	return store.delete(ctx, l.claim)
}

func (l laneFolder) missing(pending, disposable bool) error {
	switch {
	case pending:
		return option.Errorf("%s is missing, with records that were not yet published: put it back, or start again with a new --state and output", l.folder)
	case disposable:
		return nil
	}
	return option.Errorf("this state has written to it, and %s is now missing: put it back; or use a new --state to write everything again; "+
		"or create that folder to go on with new records only", l.folder)
}

func (l laneFolder) siblings(ctx context.Context, prefix string, visit func(string, bool) bool) error {
	entries, err := l.store.readDir(ctx, l.root)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) && !visit(entry.Name(), entry.IsDir()) {
			break
		}
	}
	return ignoreMissing(err)
}

// explain says why a hidden file went missing under a running pipeline.
func (l laneFolder) explain(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: the output was changed while in use; consumers must leave %s in place", err, l.claim)
	}
	return err
}

// A renamePublisher keeps parts in the lane's folder, as EPOCH-NUMBER, and shows each by a rename.
type renamePublisher struct {
	*run
	files hiddenFiles
	lane  laneFolder
	named atomic.Int64 // files so far
}

func (p *renamePublisher) newFile() string {
	return p.lane.file(fmt.Sprintf("%d-%d", p.owner.Epoch, p.named.Add(1)))
}

func (p *renamePublisher) Sweep(ctx context.Context, keep []partRef[hiddenFile], _ bool) error {
	kept := map[string]bool{}
	for _, part := range keep {
		kept[part.Ref.Spool], kept[part.Ref.File] = true, true
	}
	entries, err := p.store.readDir(ctx, p.lane.folder)
	if ignoreMissing(err) != nil {
		return err
	}
	for _, entry := range entries {
		// If another process has taken over the state, the files of its later epoch are in use.
		var epoch uint64
		if _, err := fmt.Sscanf(entry.Name(), "%d-", &epoch); err != nil || epoch >= p.owner.Epoch || kept[entry.Name()] {
			continue
		}
		if err := p.store.delete(ctx, p.lane.file(entry.Name())); err != nil {
			return err
		}
	}
	return p.files.sweep(ctx, keep)
}

func (p *renamePublisher) Create(ctx context.Context, name string, seal sealFunc) (draft[hiddenFile], error) {
	file := p.newFile()
	draft, err := p.files.create(ctx, file, file+"-spool", seal, path.Dir(name) == ".")
	return draft, p.lane.explain(err)
}

func (p *renamePublisher) Resume(ctx context.Context, part partRef[hiddenFile], seal sealFunc) (hiddenFile, error) {
	return p.files.resume(ctx, p.newFile(), part.Ref, seal)
}

func (p *renamePublisher) Prepare(ctx context.Context, _ commit[hiddenFile]) error {
	if !p.durable {
		return nil
	}
	return p.lane.explain(p.store.syncFolder(ctx, p.lane.folder))
}

func (p *renamePublisher) Show(ctx context.Context, commit commit[hiddenFile], repeated bool) error {
	folders, err := p.makeFolders(ctx, commit.Parts)
	if err != nil {
		return p.lane.explain(err)
	}
	for _, part := range commit.Parts {
		err := p.store.rename(ctx, p.lane.file(part.Ref.File), p.path(part.Name))
		if repeated && errors.Is(err, fs.ErrNotExist) && p.wasShown(ctx, part, commit.deferred) {
			continue
		}
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s exists already, though this state has yet to publish it: move it away, then run again", part.Name)
		}
		if err != nil {
			return p.lane.explain(err)
		}
	}
	return syncFolders(ctx, p.store, p.root, folders)
}

// wasShown reports whether an earlier run has renamed a part. A consumer may have
// taken it since, so the hidden file's absence has to suffice. A deferred part must
// be in its place: it has waited long, and nobody takes it before the Success file lists it.
func (p *renamePublisher) wasShown(ctx context.Context, part partRef[hiddenFile], deferred bool) bool {
	if deferred {
		_, err := p.store.stat(ctx, p.path(part.Name))
		return err == nil
	}
	gone, _ := p.store.isGone(ctx, p.lane.file(part.Ref.File))
	return gone
}

func (*renamePublisher) Token(hiddenFile) string { return "" }

// makeFolders makes the folders of parts durably, and returns their names. It
// remembers none, because consumers remove them.
func (p *renamePublisher) makeFolders(ctx context.Context, parts []partRef[hiddenFile]) ([]string, error) {
	folders, needed, parents := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, part := range parts {
		folders[path.Dir(part.Name)] = true
		for folder := path.Dir(part.Name); folder != "."; folder = path.Dir(folder) {
			needed[folder], parents[path.Dir(folder)] = true, true
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(needed)) {
		if err := p.store.mkdir(ctx, p.path(folder)); err != nil {
			return nil, err
		}
	}
	return slices.Collect(maps.Keys(folders)), syncFolders(ctx, p.store, p.root, slices.Collect(maps.Keys(parents)))
}

func (p *renamePublisher) Release(ctx context.Context, parts []partRef[hiddenFile]) error {
	for _, part := range parts {
		if err := p.files.release(ctx, p.lane.folder, part.Ref); err != nil {
			return err
		}
	}
	return nil
}

func (p *renamePublisher) WriteSuccess(ctx context.Context, manifest []byte) error {
	hidden := p.newFile()
	if err := p.store.writeFile(ctx, hidden, manifest); err != nil {
		return err
	}
	if err := disk.Ignore(p.store.rename(ctx, hidden, p.path(Success)), fs.ErrExist); err != nil {
		return err
	}
	return p.store.syncFolder(ctx, p.root)
}

func (p *renamePublisher) Close() (context.Context, context.CancelFunc) {
	p.files.close()
	return p.store.cleanupContext(context.Background(), 0)
}

// syncFolders syncs folders below root, which is named ".". It syncs several at once,
// so that they share the device's flushes. One that a consumer has taken needs none.
func syncFolders(ctx context.Context, store connection, root string, names []string) error {
	return forEach(ctx, maxOpenFiles, names, func(ctx context.Context, name string) error {
		if name == "." {
			return store.syncFolder(ctx, root)
		}
		return ignoreMissing(store.syncFolder(ctx, root+"/"+name))
	})
}
