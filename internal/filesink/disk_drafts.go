package filesink

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/base/option"
)

// maxOpenFiles is how many drafts keep their descriptor. The others open their
// file for each write, so that partitions may outnumber descriptors.
const maxOpenFiles = 16

// diskFiles lets parts grow in place on a filestore.Disk, so that a part that needs
// no seal is written only once.
type diskFiles struct {
	store connection
	disk  filestore.Disk

	mu   sync.Mutex
	open map[*diskFile]filestore.GrowingFile
	// One draft at a time is sealed while it grows, so that sealing overlaps with
	// processing. The others are sealed when they end.
	sealingEarly atomic.Bool
	earlySeal    sync.WaitGroup
}

func newDiskFiles(r *run) *diskFiles {
	return &diskFiles{store: r.store, disk: r.writer.Disk, open: map[*diskFile]filestore.GrowingFile{}}
}

func (s *diskFiles) create(ctx context.Context, path, spoolPath string, seal sealFunc, alone bool) (draft[hiddenFile], error) {
	d := &diskFile{files: s, final: path, path: path, seal: seal}
	if seal != nil {
		d.path = spoolPath
	}
	file, err := s.disk.CreateFile(d.path)
	if err != nil {
		return nil, err
	}
	if seal != nil && alone && s.sealingEarly.CompareAndSwap(false, true) {
		d.grown, d.sealed = make(chan struct{}, 1), make(chan error, 1)
		growing := &spoolFile{path: spoolPath, size: &d.out.Size, grown: d.grown}
		s.earlySeal.Go(func() {
			defer s.sealingEarly.Store(false)
			d.sealed <- s.sealFile(ctx, path, seal, growing)
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.open) == maxOpenFiles {
		return d, file.Close()
	}
	s.open[d], d.out.File = file, file
	return d, nil
}

func (s *diskFiles) resume(ctx context.Context, path string, open hiddenFile, seal sealFunc) (hiddenFile, error) {
	err := s.sealFile(ctx, path, seal, endedSpool(filestore.Join(parentOf(path), open.Spool), open.Size))
	return hiddenFile{File: baseName(path), Spool: open.Spool}, err
}

func (*diskFiles) sweep(context.Context, []partRef[hiddenFile]) error { return nil } // all is in the store

func (s *diskFiles) release(ctx context.Context, folder string, ended hiddenFile) error {
	if ended.Spool == "" {
		return nil
	}
	return s.store.delete(ctx, filestore.Join(folder, ended.Spool))
}

func (s *diskFiles) close() {
	s.earlySeal.Wait()
	for _, file := range s.open {
		_ = file.Close()
	}
}

// sealFile makes the durable file at path from a spool.
func (s *diskFiles) sealFile(ctx context.Context, path string, seal sealFunc, spool *spoolFile) error {
	source, err := s.disk.OpenFile(spool.path)
	if err != nil {
		return spool.explain(err)
	}
	defer source.Close()
	spool.ctx, spool.file = ctx, source
	file, err := s.disk.CreateFile(path)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriterSize(&disk.SyncingWriter{File: file}, sealBuffer)
	if err := cmp.Or(seal(buffer, spool), buffer.Flush()); err != nil {
		_ = file.Close()
		return err
	}
	return disk.Finish(file)
}

// A diskFile is a draft of diskFiles.
type diskFile struct {
	files *diskFiles
	out   disk.SyncingWriter // its File is nil between writes, unless it keeps its descriptor
	// Writes go to path. That is final, unless it is the spool for a seal.
	path, final string
	seal        sealFunc
	saved       bool // a checkpoint may name path

	// These are set if the draft is sealed while it grows. grown is closed at its end.
	grown  chan struct{}
	sealed chan error
}

func (d *diskFile) Write(p []byte) (n int, err error) {
	if d.out.File == nil {
		if err := d.reopen(); err != nil {
			return 0, err
		}
		defer func() { err, d.out.File = cmp.Or(err, d.out.File.Close()), nil }()
	}
	d.out.Lazy = d.seal != nil && !d.saved
	n, err = d.out.Write(p)
	select {
	case d.grown <- struct{}{}:
	default:
	}
	return n, err
}

func (d *diskFile) reopen() error {
	file, err := d.files.disk.AppendFile(d.path)
	if err == nil {
		d.out.File = file
	}
	return err
}

// Save syncs through a descriptor of its own, so that writes can go on meanwhile.
func (d *diskFile) Save() func(context.Context) (hiddenFile, error) {
	d.saved = true
	ref := hiddenFile{Spool: baseName(d.path), Size: d.out.Size.Load()}
	return func(context.Context) (hiddenFile, error) {
		file, err := d.files.disk.AppendFile(d.path)
		if err != nil {
			return ref, err
		}
		return ref, disk.Finish(file)
	}
}

func (d *diskFile) End(ctx context.Context) (hiddenFile, error) {
	ref := hiddenFile{File: baseName(d.final)}
	d.files.mu.Lock()
	delete(d.files.open, d)
	d.files.mu.Unlock()
	if d.seal == nil {
		if d.out.File == nil {
			if err := d.reopen(); err != nil {
				return ref, err
			}
		}
		return ref, disk.Finish(d.out.File)
	}
	if err := d.finishSeal(ctx); err != nil || d.saved {
		ref.Spool = baseName(d.path)
		return ref, err
	}
	return ref, d.files.store.delete(ctx, d.path)
}

func (d *diskFile) finishSeal(ctx context.Context) error {
	if d.out.File != nil {
		if err := d.out.File.Close(); err != nil {
			return err
		}
	}
	if d.grown == nil {
		return d.files.sealFile(ctx, d.final, d.seal, endedSpool(d.path, d.out.Size.Load()))
	}
	close(d.grown)
	return <-d.sealed
}

// A spoolFile reads the first size bytes of a file, all of which must be there.
// It waits for size to grow until grown is closed.
type spoolFile struct {
	path  string
	size  *atomic.Int64
	grown <-chan struct{}

	ctx    context.Context
	file   io.Reader
	offset int64
}

func endedSpool(path string, size int64) *spoolFile {
	grown := make(chan struct{})
	close(grown)
	spool := &spoolFile{path: path, size: new(atomic.Int64), grown: grown}
	spool.size.Store(size)
	return spool
}

func (s *spoolFile) Read(p []byte) (int, error) {
	for growing := true; s.offset == s.size.Load(); {
		if !growing {
			return 0, io.EOF
		}
		select {
		case _, growing = <-s.grown:
		case <-s.ctx.Done():
			return 0, s.ctx.Err()
		}
	}
	n, err := s.file.Read(p[:min(int64(len(p)), s.size.Load()-s.offset)])
	s.offset += int64(n)
	return n, cmp.Or(s.explain(err), s.ctx.Err())
}

func (s *spoolFile) explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return option.Errorf("%s held records not yet published, and was cut short or removed: restore it, or start again with a new --state and output", s.path)
	}
	return err
}
