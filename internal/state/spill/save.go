package spill

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/base/stored"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/filesink/spool"
)

const (
	// manifestVersion is the format of a manifest and of its runs.
	manifestVersion = 1
	// keyPrefix starts the keys of manifests and small runs in their stage's table.
	keyPrefix = "\x00spilled "
)

// A saver keeps a table's runs in the store: small ones as values, and others as blobs. A
// checkpoint has a manifest, which lists them. A blob is durable before a manifest lists it, and
// is deleted only once none does.
type saver struct {
	stage *flow.Stage
	table string
	// manifest is the one that was last saved, unless unknownManifest is set.
	manifest        []byte
	unknownManifest bool
	// retired are the runs that the next manifest no longer lists.
	retired []*run
	// unclosed has those of earlier manifests, until that checkpoint is committed.
	unclosed sync.Map
}

// runCount makes names unique among the pipelines that use one opening of a store in turn.
var runCount atomic.Uint64

func (s *saver) blobs() checkpoint.Blobs { return s.stage.Pipeline().Store().Blobs() }

// blobPrefix starts the names of all runs that belong to a table of the store.
func blobPrefix(storeTable string) string {
	sum := sha256.Sum256([]byte(storeTable))
	return fmt.Sprintf("run-%x-", sum[:6])
}

func (s *saver) prefix() string { return blobPrefix(s.stage.Table()) + s.table + "-" }

func (s *saver) newName() string {
	return fmt.Sprintf("%s%d-%d", s.prefix(), s.stage.Pipeline().Store().Owner().Epoch, runCount.Add(1))
}

func (t *Table) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the state of step %q on disk: %w", t.stage.ID(), disk.Advise(err))
}

// Checkpoint is Flush and Save.
func (t *Table) Checkpoint(barrier *flow.Barrier) error {
	if err := t.Flush(); err != nil {
		return err
	}
	return t.Save(barrier)
}

// Save makes the writes so far part of a barrier's checkpoint. It must be called at each barrier. A
// large buffer is written while the pipeline goes on, so its entries are not visible yet.
func (t *Table) Save(barrier *flow.Barrier) error {
	s := t.saver
	if s == nil {
		return t.tidy()
	}
	if len(t.entries.data) > smallRun {
		t.startFlush()
	} else if err := t.Flush(); err != nil {
		return err
	}
	if t.err != nil {
		return t.err
	}
	defer s.deleteRetired(barrier)
	manifest := binary.AppendVarint([]byte{manifestVersion}, t.floor)
	for _, r := range t.runs {
		if r.name == "" {
			r.name = s.newName()
			barrier.BeforeSave(func(ctx context.Context) error { return t.explain(s.upload(ctx, r.name, r)) })
		}
		manifest = appendToManifest(manifest, r.name, r)
	}
	if m := t.flushing; m != nil {
		m.name, s.unknownManifest = s.newName(), true
		barrier.BeforeSave(func(ctx context.Context) error {
			<-m.done
			if m.err != nil {
				return m.err
			}
			t.stage.Put(keyPrefix+s.table, appendToManifest(manifest, m.name, m.output))
			return t.explain(s.upload(ctx, m.name, m.output))
		})
		return nil
	}
	if len(t.runs) == 0 {
		manifest = nil
	}
	switch {
	case slices.Equal(manifest, s.manifest) && !s.unknownManifest:
	case manifest == nil:
		t.stage.Delete(keyPrefix + s.table)
	default:
		t.stage.Put(keyPrefix+s.table, manifest)
	}
	s.manifest, s.unknownManifest = manifest, false
	return nil
}

func appendToManifest(manifest []byte, name string, r *run) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(varint.AppendSized(manifest, name), uint64(r.end)), uint64(r.size))
}

func (s *saver) deleteRetired(barrier *flow.Barrier) {
	for _, r := range s.retired {
		if _, isSmall := r.data.(*inMemory); isSmall {
			s.stage.Delete(keyPrefix + r.name)
			continue
		}
		s.unclosed.Store(r, nil)
		barrier.AfterCommit(func(ctx context.Context) error {
			s.unclosed.Delete(r)
			closeRuns([]*run{r})
			return s.blobs().Delete(ctx, r.name)
		})
	}
	s.retired = nil
}

func (s *saver) close() {
	for r := range s.unclosed.Range {
		s.retired = append(s.retired, r.(*run))
	}
	closeRuns(s.retired)
}

// upload copies a run to the store.
func (s *saver) upload(ctx context.Context, name string, r *run) error {
	if small, isSmall := r.data.(*inMemory); isSmall {
		s.stage.Put(keyPrefix+name, small.data)
		return nil
	}
	return s.create(ctx, name, func(to io.Writer) error {
		_, err := io.CopyBuffer(to, io.NewSectionReader(r.data, 0, r.size), make([]byte, min(r.size, writeBytes)))
		return err
	})
}

// create makes a blob. If that fails it leaves none, so that a full disk has room again.
func (s *saver) create(ctx context.Context, name string, write func(io.Writer) error) error {
	blob, err := s.blobs().Create(ctx, name)
	if err != nil {
		return err
	}
	err = cmp.Or(write(blob), blob.Close())
	if err != nil && ctx.Err() == nil {
		_ = s.blobs().Delete(ctx, name) // or else the next run sweeps it
	}
	return err
}

// writeBlob returns the run that write makes, as a blob.
func (s *saver) writeBlob(ctx context.Context, write func(io.Writer) (*run, error)) (r *run, err error) {
	name := s.newName()
	if s.stage.Pipeline().Store().Capabilities().Dir == "" {
		return s.writeRemoteBlob(ctx, name, write)
	}
	err = s.create(ctx, name, func(to io.Writer) (err error) {
		r, err = write(to)
		return err
	})
	if err != nil {
		return nil, err
	}
	r.name = name
	return r, s.open(ctx, r)
}

// writeRemoteBlob keeps the run in a local file too, so that it need not be fetched back.
func (s *saver) writeRemoteBlob(ctx context.Context, name string, write func(io.Writer) (*run, error)) (*run, error) {
	r, err := writeTemporary(s.stage, false, write)
	if err != nil {
		return nil, err
	}
	if err := s.upload(ctx, name, r); err != nil {
		closeRuns([]*run{r})
		return nil, err
	}
	r.name = name
	return r, nil
}

// open sets the data of a run that is a blob. It copies one that is on a server to a local file.
func (s *saver) open(ctx context.Context, r *run) error {
	blob, err := s.blobs().Open(ctx, r.name)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w (%s is missing)", checkpoint.ErrDamaged, r.name)
	} else if err != nil {
		return err
	}
	if local, ok := blob.(runData); ok {
		s.stage.Stats.Spilled.Add(r.size)
		r.data = localBlob{local, s.stage, r.size}
		return nil
	}
	defer func() { _ = blob.Close() }()
	copied, err := writeTemporary(s.stage, false, func(to io.Writer) (*run, error) {
		_, err := io.Copy(to, blob)
		return new(run), err
	})
	if err == nil {
		r.data = copied.data
	}
	return err
}

// A localBlob is a blob that counts as spilled until it is closed.
type localBlob struct {
	runData
	stage *flow.Stage
	size  int64
}

func (b localBlob) Close() error {
	b.stage.Stats.Spilled.Add(-b.size)
	return b.runData.Close()
}

// restore opens the runs of the last checkpoint, and deletes all others.
func (t *Table) restore(ctx context.Context) (err error) {
	s := t.saver
	s.manifest, err = t.stage.Get(ctx, keyPrefix+s.table)
	if err != nil {
		return err
	}
	in := varint.Reader{Rest: s.manifest}
	if len(s.manifest) > 0 {
		if err := stored.CheckVersion(in.Uint(), manifestVersion); err != nil {
			return err
		}
		t.floor = in.Int()
	}
	for len(in.Rest) > 0 {
		r := &run{name: in.Text(), end: int64(in.Uint()), size: int64(in.Uint())}
		if in.Damaged || r.end > r.size {
			return checkpoint.ErrDamaged
		}
		if err := t.restoreRun(ctx, r); err != nil {
			return err
		}
	}
	store := t.stage.Pipeline().Store()
	return deleteBlobs(ctx, store, func(name string) bool {
		// The blobs of a later epoch belong to a process that has taken the state over.
		var epoch uint64
		_, err := fmt.Sscanf(name, s.prefix()+"%d-", &epoch)
		return err == nil && epoch < store.Owner().Epoch && !slices.ContainsFunc(t.runs, func(r *run) bool { return r.name == name })
	})
}

func (t *Table) restoreRun(ctx context.Context, r *run) error {
	small, err := t.stage.Get(ctx, keyPrefix+r.name)
	if small != nil {
		r.data = &inMemory{small}
	} else if err == nil {
		err = t.saver.open(ctx, r)
	}
	if err != nil {
		return err
	}
	t.runs = append(t.runs, r)
	if err := r.readIndex(t.filterAllowance() / 2); err != nil {
		return err
	}
	t.account()
	return nil
}

// NewSpool returns the spool for a stage's other large state. Remove frees its blobs too.
func NewSpool(stage *flow.Stage) *spool.Spool {
	return spool.New(stage.Pipeline().Store(), stage.Table())
}

// Remove deletes the blobs of a stage whose table in the store has been cleared.
func Remove(ctx context.Context, store checkpoint.Store, storeTable string) error {
	if err := spool.New(store, storeTable).Sweep(ctx); err != nil {
		return err
	}
	return deleteBlobs(ctx, store, func(name string) bool { return strings.HasPrefix(name, blobPrefix(storeTable)) })
}

func deleteBlobs(ctx context.Context, store checkpoint.Store, unwanted func(name string) bool) error {
	names, err := store.Blobs().List(ctx)
	for _, name := range names {
		if err == nil && unwanted(name) {
			err = store.Blobs().Delete(ctx, name)
		}
	}
	return err
}
