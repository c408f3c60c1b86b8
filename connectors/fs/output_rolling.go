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
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
)

// A rollingOutput is a directory to which parts are added one by one. They wait
// in its claim, in the folder of their lane, under names that hold their epoch.
type rollingOutput struct {
	*drafts
	outputClaim
	stage     *flow.Stage
	owner     checkpoint.Owner
	durable   bool
	omitEmpty bool
	unused    bool // the state had written nothing when this run began

	files    atomic.Int64 // named so far
	waiting  atomic.Int64 // parts not yet published
	prepared bool         // the next Publish follows this run's own Prepare
}

func newRollingOutput(fsys disk.FS, stage *flow.Stage, options Output) *rollingOutput {
	owner := stage.Pipeline().Store().Owner()
	return &rollingOutput{
		drafts: newDrafts(fsys), outputClaim: newOutputClaim(options.Path, stage.ID(), owner),
		stage: stage, owner: owner, durable: stage.Pipeline().Durable(), omitEmpty: options.OmitEmpty,
	}
}

func (r *rollingOutput) Open(_ context.Context, past filesink.Past) error {
	r.unused = past.Begun == 0
	return cmp.Or(outputWritable(r.dir), r.check(past, r.omitEmpty))
}

func (r *rollingOutput) Sweep(ctx context.Context, open []filesink.Part[staged]) error {
	keep := map[string]bool{}
	for _, part := range open {
		keep[part.Ref.Spool], keep[part.Ref.File] = true, true
	}
	r.waiting.Store(int64(len(open)))
	entries, err := os.ReadDir(r.lane)
	if disk.Ignore(err, os.ErrNotExist) != nil {
		return err
	}
	for _, entry := range entries {
		// If this run has been overtaken, a later epoch's files are in use.
		var epoch uint64
		if _, err := fmt.Sscanf(entry.Name(), "%d-", &epoch); err != nil || epoch >= r.owner.Epoch || keep[entry.Name()] {
			continue
		}
		if err := r.discard(entry.Name()); err != nil {
			return err
		}
	}
	if err := r.remember(ctx, r.stage); err != nil || r.omitEmpty {
		return err
	}
	return r.take(r.disk)
}

func (r *rollingOutput) hidden(name string) string { return filepath.Join(r.lane, name) }

func (r *rollingOutput) newHidden() string {
	return r.hidden(fmt.Sprintf("%d-%d", r.owner.Epoch, r.files.Add(1)))
}

func (r *rollingOutput) discard(name string) error {
	return disk.Ignore(r.disk.Remove(r.hidden(name)), os.ErrNotExist)
}

func (r *rollingOutput) Create(ctx context.Context, name string, seal filesink.Seal) (filesink.Draft[staged], error) {
	// Bad records get their directory late, and again once someone has cleared it away.
	if r.waiting.Add(1) == 1 && r.omitEmpty {
		if err := r.take(r.disk); err != nil {
			return nil, err
		}
	}
	final := r.newHidden()
	draft, err := r.create(ctx, final, final+"-spool", seal, path.Dir(name) == ".")
	return draft, r.explain(err)
}

// Resume copies even a spool that needs no seal, for its writer may be alive.
func (r *rollingOutput) Resume(ctx context.Context, part filesink.Part[staged], seal filesink.Seal) (staged, error) {
	if seal == nil {
		seal = filesink.Copy
	}
	final := r.newHidden()
	err := r.sealFile(ctx, final, seal, endedSpool(r.hidden(part.Ref.Spool), part.Ref.Size))
	return staged{File: filepath.Base(final), Spool: part.Ref.Spool}, err
}

func (r *rollingOutput) Prepare(context.Context, filesink.Commit[staged]) error {
	if r.prepared = true; !r.durable {
		return nil
	}
	return r.explain(r.disk.SyncDir(r.lane))
}

func (r *rollingOutput) Publish(ctx context.Context, commit filesink.Commit[staged]) error {
	if commit.Success != nil {
		return r.complete(commit.Success)
	}
	recovering := !r.prepared
	r.prepared = false
	folders, err := r.makeFolders(ctx, commit.Parts)
	if err != nil {
		return r.explain(err)
	}
	for _, part := range commit.Parts {
		switch err := r.disk.Rename(r.hidden(part.Ref.File), filepath.Join(r.dir, part.Name)); {
		case commit.Held && errors.Is(err, os.ErrNotExist):
			// It has waited long, and no consumer takes a part before the Success file lists it.
			if _, statErr := os.Lstat(filepath.Join(r.dir, part.Name)); statErr != nil {
				return r.explain(err)
			}
		case recovering && errors.Is(err, os.ErrNotExist) && r.published(part.Ref.File):
		case errors.Is(err, os.ErrExist):
			return fmt.Errorf("%s exists already, though this state has yet to publish it: move it away, then run again", part.Name)
		case err != nil:
			return r.explain(err)
		}
	}
	if err := outputSyncDirs(ctx, r.disk, r.dir, folders); err != nil {
		return err
	}
	for _, part := range commit.Parts {
		if part.Ref.Spool != "" {
			if err := r.discard(part.Ref.Spool); err != nil {
				return err
			}
		}
	}
	err = r.mark(r.disk, commit.Begun)
	if !recovering {
		r.waiting.Add(-int64(len(commit.Parts)))
	}
	return r.explain(err)
}

// complete writes the Success file, unless an earlier attempt did.
func (r *rollingOutput) complete(manifest []byte) error {
	if err := r.take(r.disk); err != nil {
		return err
	}
	hidden := r.newHidden()
	file, err := r.disk.Create(hidden, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(manifest)
	if err := cmp.Or(err, disk.Finish(file)); err != nil {
		return err
	}
	return cmp.Or(disk.Ignore(r.disk.Rename(hidden, filepath.Join(r.dir, filesink.Success)), os.ErrExist), r.disk.SyncDir(r.dir))
}

// published tells by the hidden file's absence, since the part may have been consumed.
func (r *rollingOutput) published(file string) bool {
	_, fileErr := os.Lstat(r.hidden(file))
	_, laneErr := os.Stat(r.lane)
	return errors.Is(fileErr, os.ErrNotExist) && laneErr == nil
}

// makeFolders makes the folders of parts durable, and returns them. It remembers
// none, because consumers remove them.
func (r *rollingOutput) makeFolders(ctx context.Context, all []filesink.Part[staged]) ([]string, error) {
	folders, made, parents := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, part := range all {
		folders[path.Dir(part.Name)] = true
		for folder := path.Dir(part.Name); folder != "."; folder = path.Dir(folder) {
			made[folder], parents[path.Dir(folder)] = true, true
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(made)) {
		if err := outputMkdir(r.disk, filepath.Join(r.dir, folder)); err != nil {
			return nil, err
		}
	}
	return slices.Collect(maps.Keys(folders)), outputSyncDirs(ctx, r.disk, r.dir, slices.Collect(maps.Keys(parents)))
}

func (r *rollingOutput) Close() error {
	r.release()
	if !r.durable {
		return r.disk.RemoveAll(r.claim) // no later run can use it
	}
	// A state that has written nothing does not hold on to the directory.
	if r.owner.Lane == 0 && r.unused && r.files.Load() == 0 && r.disk.Remove(r.lane) == nil {
		_ = r.disk.Remove(r.claim)
	}
	return nil
}

// outputMkdir makes a partition's folder. If case is ignored, two values may share one.
func outputMkdir(fsys disk.FS, dir string) error {
	return disk.Ignore(fsys.Mkdir(dir, 0o777), os.ErrExist)
}

// outputSyncDirs syncs folders below root, several at once so that they share the
// device's flushes. One that a consumer has taken needs none.
func outputSyncDirs(ctx context.Context, fsys disk.FS, root string, folders []string) error {
	var group errgroup.Group
	group.SetLimit(draftsHeld)
	for _, folder := range folders {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			err := fsys.SyncDir(filepath.Join(root, folder))
			if folder != "." {
				return disk.Ignore(err, os.ErrNotExist)
			}
			return err
		})
	}
	return group.Wait()
}
