package filesink

import (
	"cmp"
	"context"
	"io"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesink/spool"
)

// FolderField is the field by which the records of a table are routed. Its value comes from Folder.
const FolderField = "#folder"

// DeltaLog is the folder by which a Delta table is known.
const DeltaLog = "_delta_log"

var errIsTable = option.Error("it is a Delta table: add --output-format delta, or name another output")

// A Table stores and shows the parts of an output, in place of a folder. F describes
// a stored part, and checkpoints save it as JSON.
type Table[F any] interface {
	// Open checks the table against what the state knows. It writes nothing.
	Open(ctx context.Context, past Progress) error
	// Recovered is called once no commit is pending. keep are the files of earlier
	// epochs that are still to be committed.
	Recovered(ctx context.Context, keep []F) error
	// Store makes a durable file of a part's spool, which it may open more than once.
	// Several calls run at once.
	Store(ctx context.Context, folder string, spool func() io.ReadCloser) (F, error)
	// Staging is where the lanes of a cluster keep their spools.
	Staging() (client *Client, folder string)
	// Streams reports whether Store will open a spool only once.
	Streams() bool
	// Prepare is called with the files of a commit, before the checkpoint is saved.
	Prepare(ctx context.Context, files []F) error
	// Commit shows files in one step. progress counts them and those of all earlier
	// commits. After a crash it is repeated. An atomic pipeline calls it once, even with no files.
	Commit(ctx context.Context, files []F, progress uint64) error
	// Interval returns the time between one commit and the next.
	Interval() time.Duration
	// Close is called if Open succeeded.
	Close() error
}

// Progress is how many parts a state has given to a table.
type Progress struct {
	// Committed are known to be in the table, and Prepared may be.
	Committed, Prepared uint64
}

// TableOptions describe how a table's records become parts.
type TableOptions struct {
	Compress Compression
	RollSize int64
	// Together makes each commit have all the records before its checkpoint. Otherwise a
	// part that is full is shown at once, ahead of older records in other partitions.
	Together bool
	Deferred *DeferredPublish
}

// ToTable ends a stream in a table. The records have the field FolderField.
func ToTable[T, F any](in flow.Stream[T], encoder flow.Encoder[T], stage *flow.Stage, table Table[F], options TableOptions) {
	o := &output{stage: stage, Options: Options{
		Path: stage.ID(), PartitionBy: []string{FolderField}, Compress: options.Compress, RollSize: options.RollSize, Deferred: options.Deferred,
	}, table: &tableRules{interval: table.Interval, together: options.Together}}
	o.RollSize = cmp.Or(o.RollSize, defaultRollSize)
	toFiles(in, encoder, o, func(r *run) destination[tablePart[F]] {
		return &tableDestination[F]{run: r, table: table, spools: newStagedSpools(r, table.Staging)}
	})
}

// tableRules are how the parts of a table end.
type tableRules struct {
	interval func() time.Duration
	together bool
}

// A tablePart is what a checkpoint holds of a table's part: its spool while it is open,
// and then its file. The spool is freed once the file is committed.
type tablePart[F any] struct {
	Spool []spool.Segment `json:",omitempty"`
	File  *F              `json:",omitempty"`
}

// A tableDestination collects parts in the state, and has a table store and show them.
type tableDestination[F any] struct {
	*run
	table   Table[F]
	spools  *spools
	streams sync.WaitGroup
}

func filesOf[F any](parts []partRef[tablePart[F]]) (files []F) {
	for _, part := range parts {
		if part.Ref.File != nil {
			files = append(files, *part.Ref.File)
		}
	}
	return files
}

func spoolsOf[F any](parts []partRef[tablePart[F]]) (segments []spool.Segment) {
	for _, part := range parts {
		segments = append(segments, part.Ref.Spool...)
	}
	return segments
}

func (t *tableDestination[F]) Open(ctx context.Context, past history) error {
	return t.table.Open(ctx, Progress{Committed: past.Shown, Prepared: past.Ended})
}

func (t *tableDestination[F]) Sweep(ctx context.Context, keep []partRef[tablePart[F]]) error {
	if err := t.spools.Sweep(ctx, spoolsOf(keep)...); err != nil {
		return err
	}
	return t.table.Recovered(ctx, filesOf(keep))
}

func (t *tableDestination[F]) Create(ctx context.Context, name string, _ sealFunc) (draft[tablePart[F]], error) {
	// Partitions may have too many open parts for each to be a file that is being written.
	if !t.durable && !strings.Contains(name, "/") && t.table.Streams() {
		return t.stream(ctx), nil
	}
	return &tableDraft[F]{partSpool: t.spools.begin(ctx), to: t, name: name}, nil
}

func (t *tableDestination[F]) Resume(ctx context.Context, part partRef[tablePart[F]], _ sealFunc) (tablePart[F], error) {
	if part.Ref.File != nil {
		return part.Ref, nil
	}
	return t.store(ctx, part.Name, part.Ref.Spool)
}

func (t *tableDestination[F]) store(ctx context.Context, name string, segments []spool.Segment) (tablePart[F], error) {
	folder, _ := path.Split(name)
	file, err := t.table.Store(ctx, folder, func() io.ReadCloser { return t.spools.OpenAll(ctx, segments) })
	return tablePart[F]{Spool: blobsOf(segments), File: &file}, err
}

func (t *tableDestination[F]) Prepare(ctx context.Context, commit commit[tablePart[F]]) error {
	return t.table.Prepare(ctx, filesOf(commit.Parts))
}

// Publish has the lanes of a deferred run only hand over their files, so that one commit shows all.
func (t *tableDestination[F]) Publish(ctx context.Context, commit commit[tablePart[F]]) (err error) {
	files := filesOf(commit.Parts)
	switch {
	case commit.success != nil:
		files = releasedFiles[F](t.Deferred.Released, t.Path)
		if len(files) > 0 {
			err = t.table.Commit(ctx, files, uint64(len(files)))
		}
	case commit.deferred:
		addFiles(t.Deferred.Released, t.Path, files)
	default:
		err = t.table.Commit(ctx, files, commit.Ended)
	}
	if err != nil {
		return err
	}
	return t.spools.Release(ctx, spoolsOf(commit.Parts)...)
}

func (t *tableDestination[F]) Close() error {
	t.streams.Wait()
	t.spools.close()
	return t.table.Close()
}

// A tableDraft is an open part of a table.
type tableDraft[F any] struct {
	*partSpool
	to    *tableDestination[F]
	name  string
	saved bool // a checkpoint may name the spool
}

func (d *tableDraft[F]) Save() func(context.Context) (tablePart[F], error) {
	d.saved = true
	save := d.save()
	return func(context.Context) (tablePart[F], error) {
		segments, err := save()
		return tablePart[F]{Spool: segments}, err
	}
}

func (d *tableDraft[F]) End(ctx context.Context) (tablePart[F], error) {
	segments, err := d.end()
	if err != nil {
		return tablePart[F]{}, err
	}
	ended, err := d.to.store(ctx, d.name, segments)
	if err != nil || d.saved {
		return ended, err
	}
	return tablePart[F]{File: ended.File}, d.to.spools.Release(ctx, segments...)
}
