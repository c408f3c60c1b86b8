package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/retry"
)

// onConflict has no limit, since each conflict means that some writer has made progress.
var onConflict = retry.Policy{
	Temporary:  func(err error) bool { return errors.Is(err, ErrConflict) },
	FirstPause: 2 * time.Millisecond, MaxPause: 500 * time.Millisecond,
}

// commit makes the commit that plan returns for the newest version, unless that is nil.
// After a conflict it calls plan again, if the commit was not made after all.
func (w *writer) commit(ctx context.Context, plan func(base *Snapshot) (*Commit, error)) error {
	var tried *Commit
	var triedOn *Snapshot
	return onConflict.Do(ctx, func(ctx context.Context) error {
		base, err := w.refresh(ctx)
		if err != nil {
			return err
		}
		if tried != nil {
			if made, err := w.wasMade(ctx, tried, triedOn, base); made || err != nil {
				return err
			}
		}
		planned, err := plan(base)
		if planned == nil || err != nil {
			return err
		}
		tried, triedOn = planned, base
		if confirm := w.stage.Pipeline().Store().Capabilities().Confirm; confirm != nil {
			if err := confirm(ctx); err != nil {
				return err
			}
		}
		for _, file := range tried.Add {
			w.uncommitted.Delete(file.Path)
		}
		return w.backend.Commit(ctx, base, *tried)
	})
}

// wasMade reports whether a commit that seemed to conflict is among the versions since its base.
func (w *writer) wasMade(ctx context.Context, commit *Commit, base, newest *Snapshot) (bool, error) {
	if commit.Writer != "" {
		return newest.Progress[commit.Writer] >= commit.Progress, nil
	}
	if len(commit.Add) == 0 || newest.Version == base.Version {
		return false, nil
	}
	changes, err := w.backend.Changes(ctx, base.Version, newest)
	if err != nil {
		return false, fmt.Errorf("cannot tell whether the commit was made: %w", err)
	}
	return slices.ContainsFunc(changes, func(change Change) bool {
		return slices.ContainsFunc(change.Added, func(file File) bool { return file.Path == commit.Add[0].Path })
	}), nil
}

// Commit implements filesink.Table.
func (w *writer) Commit(ctx context.Context, files []dataFile, progress uint64) error {
	w.committing.Lock()
	defer w.committing.Unlock()
	p := &pendingCommit{writer: w, files: files, progress: int64(progress)}
	if err := w.commit(ctx, func(base *Snapshot) (*Commit, error) { return p.plan(ctx, base) }); err != nil {
		return err
	}
	spent := p.spent
	for _, file := range files {
		if file.isChanges() {
			spent = append(spent, file.Path)
		}
	}
	if _, err := w.refresh(ctx); err != nil {
		return err
	}
	w.discard(ctx, spent)
	if w.upkeep != nil {
		w.upkeep.committed()
	}
	return nil
}

// A pendingCommit is the commit of one checkpoint's files, through all its tries.
type pendingCommit struct {
	*writer
	files    []dataFile
	progress int64

	checked bool     // its files were found
	merge   *merge   // of the files of changes, if there are any
	spent   []string // files that have been written again
}

// plan returns the commit that adds the files to a version, or nil if there is nothing to do.
func (p *pendingCommit) plan(ctx context.Context, base *Snapshot) (*Commit, error) {
	if p.name != "" && base.Progress[p.name] >= p.progress || len(p.files) == 0 && (p.Replace != ReplaceAll || !base.Exists) {
		return nil, nil
	}
	if !p.checked && !p.recovered {
		p.checked = true
		if err := p.checkPresent(ctx, base); err != nil {
			return nil, err
		}
	}
	wanted, err := define(base, p.files)
	if wanted != nil {
		err = p.reserveColumns(ctx, base)
	}
	if err != nil {
		return nil, err
	}
	commit, columns := &Commit{Definition: wanted, Writer: p.name, Progress: p.progress}, base.Columns
	if wanted != nil {
		columns = wanted.Columns
	}
	var changes []dataFile
	for i := range p.files {
		if file := &p.files[i]; file.isChanges() {
			changes = append(changes, *file)
		} else if err := p.convertIfNeeded(ctx, base, columns, file); err != nil {
			return nil, err
		} else {
			commit.Add = append(commit.Add, file.File)
		}
	}
	var others []File
	if base.Exists && (p.Replace != "" || changes != nil) {
		others, err = base.Files(ctx, p.Key)
		if err != nil {
			return nil, err
		}
	}
	if p.Replace != "" {
		commit.Remove, others, err = p.replaced(ctx, base, others)
		if err != nil {
			return nil, err
		}
	}
	if changes != nil {
		if err := p.mergeChanges(ctx, base, columns, changes, others); err != nil {
			return nil, err
		}
		commit.Add, commit.Remove = append(commit.Add, p.merge.added...), append(commit.Remove, p.merge.removed()...)
	}
	if len(commit.Remove) > 0 {
		commit.Operation = Overwrite
	}
	return commit, nil
}

// reserveColumns fails with ErrConflict if reserving has made a version after base.
func (p *pendingCommit) reserveColumns(ctx context.Context, base *Snapshot) error {
	at, err := p.reserve(ctx, p.files...)
	if err == nil && (at.Version != base.Version || !slices.EqualFunc(fieldsOf(at.Columns), fieldsOf(base.Columns), sameField)) {
		return ErrConflict
	}
	return err
}

// checkPresent keeps a table from naming a file that was removed while it waited.
func (p *pendingCommit) checkPresent(ctx context.Context, base *Snapshot) error {
	for _, file := range p.files {
		err := fs.ErrNotExist
		if base.Store != nil {
			_, err = base.Store.Stat(ctx, file.Path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return option.Errorf("%s held records not yet committed, and was removed, perhaps by a vacuum: restore it, or start again with a new --state and table", file.Path)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// convertIfNeeded writes a file again if another writer has given one of its columns another type.
func (p *pendingCommit) convertIfNeeded(ctx context.Context, base *Snapshot, columns []Column, file *dataFile) error {
	var e extension
	e.extend(columns, file.Fields)
	if !e.clashes {
		return nil
	}
	partition, err := p.partitionOf(base, *file)
	if err != nil {
		return err
	}
	file.Partition = partition
	rewritten, err := p.rewrite(ctx, base, columns, []*source{{File: file.File}})
	if err == nil {
		p.spent = append(p.spent, file.Path)
		file.File, file.Fields = rewritten, fieldsOf(columns)
	}
	return err
}

// replaced divides a table's files into those that the run takes the place of, and the others.
func (p *pendingCommit) replaced(ctx context.Context, base *Snapshot, files []File) (replaced, others []File, err error) {
	written := map[string]bool{}
	for _, file := range p.files {
		written[partitionKey(file.File)] = true
	}
	covers := func(file File) bool { return p.Replace == ReplaceAll || written[partitionKey(file)] }
	for _, file := range files {
		switch {
		case covers(file):
			replaced = append(replaced, file)
		case file.Spec != base.Spec:
			return nil, nil, option.Error("--replace partitions cannot tell the rows of files from an earlier partitioning: rewrite those with another engine")
		default:
			others = append(others, file)
		}
	}
	if base.Version == p.opened.Version {
		return replaced, others, nil
	}
	changes, err := p.backend.Changes(ctx, p.opened.Version, base)
	if err != nil {
		return nil, nil, fmt.Errorf("nothing was replaced, since rows may have been added during this run: %w", err)
	}
	for _, change := range changes {
		if i := slices.IndexFunc(change.Added, covers); i >= 0 && change.Operation != Compact {
			where := cmp.Or(strings.TrimSuffix(p.folderFor(base, change.Added[i]), "/"), "the table")
			return nil, nil, fmt.Errorf("nothing was replaced, because another writer has added rows to %s during this run, and they would be lost: run again", where)
		}
	}
	return replaced, others, nil
}
