package table

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
)

const (
	// fanIn is how many files of about one size are merged. Each merge makes a file that
	// many times as large, so a row is written again once for each power of it.
	fanIn = 10
	// compactedSize is the most that a merge takes. A file of a quarter of that is left alone.
	compactedSize = 128 << 20

	// The time between two expiries is a tenth of that for which versions are kept, within these.
	minExpiryPause = 100 * time.Millisecond
	maxExpiryPause = time.Hour
	// cleanEvery is how many versions apart the short runs look for files to remove.
	cleanEvery = 32
	// recentEpochs is how many of a state's last runs each run cleans up after.
	recentEpochs = 8

	// takeoverGrace is how long a process that has lost its state may still commit a file.
	takeoverGrace = time.Hour
	// abandonedAge is the age at which the file of a run without state is known to be an orphan.
	abandonedAge = 7 * 24 * time.Hour
)

// An upkeep merges a table's small files, and removes those that no kept version needs.
// It works in the background, and its failures are only logged.
type upkeep struct {
	*writer
	// waiting has the paths of earlier epochs' files that are still to be committed.
	waiting map[string]bool

	wake, ending, done chan struct{}
	cancel             context.CancelFunc

	expired time.Time
	swept   bool
}

func startUpkeep(w *writer, waiting []dataFile) *upkeep {
	u := &upkeep{writer: w, waiting: map[string]bool{}, wake: make(chan struct{}, 1), ending: make(chan struct{}), done: make(chan struct{})}
	for _, file := range waiting {
		u.waiting[file.Path] = true
	}
	var ctx context.Context
	ctx, u.cancel = context.WithCancel(context.Background())
	if p := w.stage.Pipeline(); p.Endless() || p.Durable() && !u.inCluster() {
		u.committed()
	}
	go u.run(ctx)
	return u
}

func (u *upkeep) inCluster() bool { return u.stage.Pipeline().Store().Capabilities().Agree != nil }

// committed asks for a round of upkeep.
func (u *upkeep) committed() {
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

// stop lets a pipeline that has ended by itself finish its upkeep, since no other run may follow soon.
func (u *upkeep) stop() {
	defer u.cancel()
	if u.stage.Pipeline().Endless() || u.stage.Stats.Down.Load() {
		u.cancel()
	}
	close(u.ending)
	<-u.done
}

func (u *upkeep) run(ctx context.Context) {
	defer close(u.done)
	pause := maxExpiryPause
	if u.KeepVersions != 0 {
		pause = min(max(u.KeepVersions/10, minExpiryPause), maxExpiryPause)
	}
	idle := time.NewTicker(max(pause, time.Second))
	defer idle.Stop()
	for ending := false; !ending; {
		select {
		case <-u.wake:
		case <-idle.C:
		case <-u.ending:
			ending = true
			if len(u.wake) == 0 {
				return
			}
		}
		if !u.hasUpkeep() || !u.latest.Load().Exists || ctx.Err() != nil {
			continue
		}
		u.attempt(ctx, "merging small files", u.compact)
		u.clean(ctx, pause)
	}
}

func (u *upkeep) attempt(ctx context.Context, what string, work func(context.Context) error) {
	if err := flow.Guard(func() error { return work(ctx) }); err != nil && ctx.Err() == nil {
		u.stage.Log().Warn(what+" has failed, and will be tried again", zap.Error(err))
	}
}

// clean removes files. A cluster makes a run of every few files, and a replay without
// state may be as short, so those do not list the table each time.
func (u *upkeep) clean(ctx context.Context, pause time.Duration) {
	due := u.latest.Load().Version/cleanEvery != u.opened.Version/cleanEvery
	if time.Since(u.expired) < pause || u.inCluster() && !due {
		return
	}
	u.expired = time.Now()
	u.attempt(ctx, "removing old versions", func(ctx context.Context) error {
		// Another table may have taken the name since the last commit, and its versions are not ours to remove.
		if _, err := u.refresh(ctx); err != nil {
			return err
		}
		switch {
		case u.KeepVersions == 0:
			return u.backend.Expire(ctx, -1)
		case u.KeepVersions < 0:
			return u.backend.Expire(ctx, 0)
		}
		return u.backend.Expire(ctx, u.KeepVersions)
	})
	if u.swept || !due && u.owner.Epoch <= 1 {
		return
	}
	// To be sure of old files takes reading all kept versions. So most short runs look only at recent ones.
	thorough := due || u.stage.Pipeline().Endless() || u.owner.Epoch%cleanEvery == 0
	u.attempt(ctx, "removing the files of failed runs", func(ctx context.Context) error { return u.sweep(ctx, thorough) })
}

// sweep removes the files that streamer wrote and never committed.
func (u *upkeep) sweep(ctx context.Context, thorough bool) error {
	at := u.latest.Load()
	var orphans []string
	err := at.Store.List(ctx, filestore.ListOptions{Folder: at.Root, Enter: func(folder string) bool {
		_, name := filestore.Split(folder)
		return strings.Contains(name, "=") || name+"/" == changesFolder
	}}, func(_ string, info filestore.Info) bool {
		if u.mayBeOrphan(info, thorough) {
			orphans = append(orphans, info.Path)
		}
		return true
	})
	if err == nil && len(orphans) > 0 {
		orphans, err = u.backend.Unreferenced(ctx, at, orphans)
	}
	if err != nil {
		return err
	}
	u.swept = true
	return at.Store.Delete(ctx, orphans...)
}

// mayBeOrphan reports whether no run can still commit a file. Unless thorough is set, it
// passes over the files of this state's older runs.
func (u *upkeep) mayBeOrphan(info filestore.Info, thorough bool) bool {
	rel, _ := filestore.Below(u.latest.Load().Root, info.Path)
	folder, base := filestore.Split(rel)
	name, ok := parseFileName(base)
	switch age := time.Since(info.Modified); {
	case !ok || u.waiting[info.Path] || !isOwnFolder(folder):
		return false
	case name.epoch == 0:
		return age > abandonedAge && name.owner != u.owner.ID
	case !thorough && name.epoch+recentEpochs < u.owner.Epoch:
		return false
	case u.stage.Pipeline().Store().Capabilities().Confirm != nil && age < takeoverGrace:
		return false
	}
	return name.owner == u.owner.ID && name.lane == u.owner.Lane && name.epoch < u.owner.Epoch
}

// isOwnFolder is false for a folder that may hold another table.
func isOwnFolder(folder string) bool {
	return folder == "" || folder+"/" == changesFolder ||
		!slices.ContainsFunc(strings.Split(folder, "/"), func(name string) bool { return !strings.Contains(name, "=") })
}

// compact merges files until no partition has fanIn small ones of about the same size.
func (u *upkeep) compact(ctx context.Context) error {
	for {
		if merged, err := u.compactOnce(ctx); !merged || err != nil {
			return err
		}
	}
}

func (u *upkeep) compactOnce(ctx context.Context) (merged bool, err error) {
	limit := int64(compactedSize)
	if u.upserts() {
		// An upsert would often rewrite one of the files meanwhile, and the work be lost.
		u.committing.Lock()
		defer u.committing.Unlock()
		limit = mergedSize
	}
	at := u.latest.Load()
	files, err := at.Files(ctx, nil)
	groups := chooseGroups(files, limit)
	if err != nil || groups == nil {
		return false, err
	}
	commit := &Commit{Operation: Compact}
	commit.Add, err = u.rewriteAll(ctx, at, at.Columns, groups, 1)
	if err != nil {
		return false, err
	}
	for _, s := range slices.Concat(groups...) {
		commit.Remove = append(commit.Remove, s.File)
	}
	if !u.upserts() {
		u.committing.Lock()
		defer u.committing.Unlock()
	}
	merged = true
	err = u.commit(ctx, func(base *Snapshot) (*Commit, error) {
		files, err := base.Files(ctx, nil)
		if err != nil || hasAll(files, commit.Remove) {
			return commit, err
		}
		merged = false
		u.discard(ctx, pathsOf(commit.Add))
		return nil, nil
	})
	if err == nil {
		_, err = u.refresh(ctx)
	}
	return merged, err
}

func hasAll(files, wanted []File) bool {
	present := make(map[string]bool, len(files))
	for _, file := range files {
		present[file.Path] = true
	}
	return !slices.ContainsFunc(wanted, func(file File) bool { return !present[file.Path] })
}

// chooseGroups returns files to merge, with about limit bytes in all, so that one commit stays short.
func chooseGroups(files []File, limit int64) (groups [][]*source) {
	var total int64
	for _, partition := range byPartition(files, func(file File) File { return file }) {
		tiers := map[int][]*source{}
		for _, file := range partition {
			if file.Size < limit/4 {
				tiers[tierOf(file)] = append(tiers[tierOf(file)], &source{File: file})
			}
		}
		for _, tier := range slices.Sorted(maps.Keys(tiers)) {
			if len(tiers[tier]) < fanIn {
				continue
			}
			group := pack(tiers[tier], limit)[0]
			for _, s := range group {
				total += s.Size
			}
			groups = append(groups, group)
			if total >= limit {
				return groups
			}
		}
	}
	return groups
}

// tierOf goes by rows, since most of a tiny file is its footer.
func tierOf(file File) int {
	const usualRowSize = 100
	rows := file.Rows
	if rows == 0 {
		rows = file.Size/usualRowSize + 1
	}
	return int(math.Log10(float64(rows)))
}
