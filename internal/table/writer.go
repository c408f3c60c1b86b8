package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/query/types"
)

const (
	// The default time between commits is shorter where small files are merged.
	intervalWithUpkeep    = 10 * time.Second
	intervalWithoutUpkeep = time.Minute
	// rewritePace is how many times as long as a commit took to rewrite files the next one waits.
	rewritePace = 4
	// cleanupTimeout bounds the removal of a failed run's files.
	cleanupTimeout = 5 * time.Second
)

// A writer is one run's output to a table. It implements filesink.Table and encode.Host.
type writer struct {
	Options
	stage *flow.Stage

	// These are set by Open.
	backend Backend
	traits  Traits
	owner   checkpoint.Owner
	// name is this lane's Commit.Writer. It is empty in a pipeline without state.
	name string
	// opened is the version that the run found.
	opened      *Snapshot
	partitions  []PartitionField
	sourceTypes []types.Type // of the partitions' columns
	// keyColumns are the key, the order and the partitions' columns. Of those, the
	// identifying ones must have a value.
	keyColumns, identifying []string

	latest    atomic.Pointer[Snapshot]
	loading   sync.Mutex // orders the changes to latest
	reserving sync.Mutex
	// committing is held from choosing the files that a commit removes until it is made.
	committing sync.Mutex
	recovered  bool
	rewriting  atomic.Int64 // how long the last commit took to rewrite files

	named       atomic.Int64 // files so far
	uncommitted sync.Map     // the paths of this run's files that no commit has tried to add
	changes     changeLog
	upkeep      *upkeep
}

// Open implements filesink.Table.
func (w *writer) Open(ctx context.Context, past filesink.Progress) error {
	p := w.stage.Pipeline()
	if err := w.Validate(p.Atomic()); err != nil {
		return err
	}
	if w.stage.ID() != "table "+w.Name {
		return errors.New("it is another of this pipeline's outputs: give it only once")
	}
	w.backend, w.owner = w.Options.Open(filesink.NewRetrier(w.stage, w.GiveUp), w.stage.Log()), p.Store().Owner()
	if err := w.load(ctx); err != nil || !p.Durable() {
		return err
	}
	w.name = fmt.Sprintf("%s%s.%d", writerPrefix(p.Options().Name), w.owner.ID, w.owner.Lane)
	if err := w.checkProgress(past); err != nil {
		return err
	}
	return w.changes.load(ctx, w.stage)
}

// load finds the table, and checks that it can take what the options ask for.
func (w *writer) load(ctx context.Context) error {
	at, err := w.backend.Load(ctx)
	if err != nil {
		return err
	}
	w.traits, w.opened = w.backend.Traits(), at
	w.latest.Store(at)
	if err := w.checkWritable(at); err != nil {
		return err
	}
	if err := w.choosePartitions(at); err != nil {
		return err
	}
	if !w.Updates {
		w.identifying = slices.Clone(w.Key)
	}
	w.keyColumns = slices.Clone(w.Key)
	if w.OrderBy != "" {
		w.identifying, w.keyColumns = append(w.identifying, w.OrderBy), append(w.keyColumns, w.OrderBy)
	}
	for _, name := range w.Key {
		if len(at.Columns) > 0 && indexOf(at.Columns, name) < 0 {
			return option.Errorf("the table has no column %q to be its key: its columns are %s", name, strings.Join(ColumnNames(at.Columns), ", "))
		}
	}
	for _, field := range w.partitions {
		w.keyColumns, w.sourceTypes = append(w.keyColumns, field.Source), append(w.sourceTypes, find(at.Columns, field.Source).Type)
	}
	return nil
}

func (w *writer) checkWritable(at *Snapshot) error {
	switch {
	case at.Store != nil && at.Store.Store.WriteTraits().RacyRename:
		return errors.New("this store cannot hold a table, because it cannot commit safely beside another writer: write Parquet files, or name another store")
	case w.upserts() || w.Replace != "":
		return cmp.Or(at.Unwritable, at.AppendOnly)
	}
	return at.Unwritable
}

// choosePartitions takes those of a table that exists.
func (w *writer) choosePartitions(at *Snapshot) error {
	w.partitions = at.Partitions
	if !at.Exists {
		for _, name := range w.PartitionBy {
			w.partitions = append(w.partitions, PartitionField{Name: name, Source: name})
		}
	}
	same := slices.EqualFunc(w.partitions, w.PartitionBy, func(field PartitionField, name string) bool {
		return strings.EqualFold(field.Name, name) || strings.EqualFold(field.Source, name)
	})
	switch {
	case !same && len(w.PartitionBy) > 0:
		return option.Errorf("the table is partitioned by %s, and that cannot change: leave out --partition-by", describePartitions(namesOf(w.partitions)))
	case w.Replace == ReplacePartitions && len(w.partitions) == 0:
		return option.Error("--replace partitions needs a partitioned table: use --replace all, or --partition-by for a new table")
	}
	return nil
}

func describePartitions(names []string) string { return cmp.Or(strings.Join(names, ","), "nothing") }

// writerPrefix starts the Commit.Writer of every state of a pipeline.
func writerPrefix(pipeline string) string { return "streamer." + pipeline + "." }

// checkProgress refuses a table that does not match the state.
func (w *writer) checkProgress(past filesink.Progress) error {
	switch found := uint64(w.opened.Progress[w.name]); {
	case w.Deferred != nil && w.Deferred.Phase == filesink.Complete:
		return nil
	case found > 0 && past.Prepared == 0 && w.Deferred == nil:
		return option.Error("this state has written to it under another path, or is an old copy: name the table as before, or use the current --state")
	case found > past.Prepared && w.Deferred == nil:
		return option.Error("it holds commits that this state does not know, as if the state were an old copy: use the current --state, or name another table")
	case found < past.Committed:
		return option.Error("it lacks commits that this state has made, as if it were removed or put back from a copy: restore it, or use a new --state to write everything again")
	case past.Prepared > 0:
		return nil
	}
	return checkOtherStates(w.opened, w.stage.Pipeline().Options().Name, w.owner.ID)
}

// checkOtherStates refuses a table to which the pipeline has written with another state than owner's.
func checkOtherStates(at *Snapshot, pipeline, owner string) error {
	for name := range at.Progress {
		rest, ok := strings.CutPrefix(name, writerPrefix(pipeline))
		if id, lane, _ := strings.Cut(rest, "."); ok && id != owner && !strings.Contains(lane, ".") {
			return option.Errorf("the pipeline %q has written to it with another state, and would now add its records again: "+
				"use that --state; or give a different pipeline its own --name; or name another table", pipeline)
		}
	}
	return nil
}

// refresh returns the table's newest version.
func (w *writer) refresh(ctx context.Context) (*Snapshot, error) {
	w.loading.Lock()
	defer w.loading.Unlock()
	at, err := w.backend.Load(ctx)
	if err != nil {
		return nil, err
	}
	if known := w.latest.Load(); known.Exists && (!at.Exists || at.ID != known.ID) {
		return nil, ErrReplaced
	}
	w.latest.Store(at)
	return at, w.checkWritable(at)
}

// Recovered implements filesink.Table.
func (w *writer) Recovered(_ context.Context, keep []dataFile) error {
	w.recovered = true
	if w.Deferred == nil {
		w.upkeep = startUpkeep(w, keep)
	}
	return nil
}

// hasUpkeep reports whether upkeep is on.
func (w *writer) hasUpkeep() bool {
	at := w.latest.Load()
	return w.Upkeep == UpkeepOn || w.Upkeep == "" && (at.Own || !at.Exists)
}

// Interval implements filesink.Table.
func (w *writer) Interval() time.Duration {
	interval := intervalWithoutUpkeep
	if w.hasUpkeep() {
		interval = intervalWithUpkeep
	}
	return max(cmp.Or(w.RollInterval, interval), rewritePace*time.Duration(w.rewriting.Load()))
}

// Close implements filesink.Table.
func (w *writer) Close() error {
	if w.upkeep != nil {
		w.upkeep.stop()
	}
	if w.stage.Pipeline().Durable() { // a checkpoint may name the files
		return nil
	}
	var paths []string
	for path := range w.uncommitted.Range {
		paths = append(paths, path.(string))
	}
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	w.discard(ctx, paths)
	return nil
}

// Fields implements encode.Host.
func (w *writer) Fields() []types.Field { return fieldsOf(w.latest.Load().Columns) }

// Storable implements encode.Host.
func (w *writer) Storable(t types.Type) types.Type { return w.traits.storable(t) }

// Internal implements encode.Host.
func (w *writer) Internal(column string) bool { return column == changeField || w.isKey(column) }

// Binds implements encode.Host. The types of another engine's table were declared, not inferred.
func (w *writer) Binds(column string) bool {
	return w.isKey(column) || !w.opened.Own && indexOf(w.opened.Columns, column) >= 0
}

func (w *writer) isKey(column string) bool {
	return slices.ContainsFunc(w.keyColumns, func(name string) bool { return strings.EqualFold(name, column) })
}
