package fs

import (
	"cmp"
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
)

const (
	// draftsHeld is how many drafts keep their descriptor. The others open their
	// file for each write, so that partitions may outnumber descriptors.
	draftsHeld = 16
	// draftStride is how many bytes are written between two starts of writeback.
	draftStride = 4 << 20
)

// staged names a part's hidden files.
type staged struct {
	// Spool holds Size bytes of an open part. In an ended one it is a file that a
	// checkpoint names, to be removed once the part is published.
	Spool string `json:",omitempty"`
	Size  int64  `json:",omitempty"`
	// File is the finished part.
	File string `json:",omitempty"`
}

// drafts makes the hidden files of one output.
type drafts struct {
	disk disk.FS

	mu   sync.Mutex
	held map[*draft]disk.File
	// One draft at a time is sealed while it grows, so that sealing overlaps with
	// processing. The others are sealed when they end.
	following atomic.Bool
	followers sync.WaitGroup
}

func newDrafts(fsys disk.FS) *drafts { return &drafts{disk: fsys, held: map[*draft]disk.File{}} }

// create starts the draft of final. If it has a seal, writes go to spool.
func (s *drafts) create(ctx context.Context, final, spool string, seal filesink.Seal, follow bool) (filesink.Draft[staged], error) {
	d := &draft{drafts: s, final: final, path: final, seal: seal}
	if seal != nil {
		d.path = spool
	}
	file, err := s.disk.Create(d.path, 0o666)
	if err != nil {
		return nil, err
	}
	if seal != nil && follow && s.following.CompareAndSwap(false, true) {
		d.grown, d.sealed = make(chan struct{}, 1), make(chan error, 1)
		growing := &draftSpool{path: spool, size: &d.size, grown: d.grown}
		s.followers.Go(func() {
			defer s.following.Store(false)
			d.sealed <- s.sealFile(ctx, final, seal, growing)
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.held) == draftsHeld {
		return d, file.Close()
	}
	s.held[d], d.file = file, file
	return d, nil
}

// release closes what a failed run left open.
func (s *drafts) release() {
	s.followers.Wait()
	for _, file := range s.held {
		_ = file.Close()
	}
}

// A draftWriter has the device keep up with a growing file.
type draftWriter struct {
	file disk.File
	size atomic.Int64
	lazy bool // the file is a spool that may never need to be durable
}

func (w *draftWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	if size := w.size.Add(int64(n)); !w.lazy && size/draftStride != (size-int64(n))/draftStride {
		w.file.StartSync()
	}
	return n, err
}

type draft struct {
	*drafts
	draftWriter // its file is nil between writes, unless it is held
	path, final string
	seal        filesink.Seal
	saved       bool

	// Set if it is sealed while it grows. grown is closed at the end.
	grown  chan struct{}
	sealed chan error
}

func (d *draft) Write(p []byte) (n int, err error) {
	if d.file == nil {
		if d.file, err = d.disk.Append(d.path); err != nil {
			return 0, err
		}
		defer func() { err, d.file = cmp.Or(err, d.file.Close()), nil }()
	}
	d.lazy = d.seal != nil && !d.saved
	n, err = d.draftWriter.Write(p)
	select {
	case d.grown <- struct{}{}:
	default:
	}
	return n, err
}

func (d *draft) Save() func(context.Context) (staged, error) {
	d.saved = true
	ref := staged{Spool: filepath.Base(d.path), Size: d.size.Load()}
	return func(context.Context) (staged, error) {
		file, err := d.disk.Append(d.path)
		if err != nil {
			return ref, err
		}
		return ref, disk.Finish(file)
	}
}

func (d *draft) End(ctx context.Context) (ref staged, err error) {
	ref.File = filepath.Base(d.final)
	d.mu.Lock()
	delete(d.held, d)
	d.mu.Unlock()
	if d.seal == nil {
		if d.file == nil {
			if d.file, err = d.disk.Append(d.path); err != nil {
				return ref, err
			}
		}
		return ref, disk.Finish(d.file)
	}
	if d.file != nil {
		if err := d.file.Close(); err != nil {
			return ref, err
		}
	}
	if d.grown != nil {
		close(d.grown)
		err = <-d.sealed
	} else {
		err = d.sealFile(ctx, d.final, d.seal, endedSpool(d.path, d.size.Load()))
	}
	if err != nil || d.saved {
		ref.Spool = filepath.Base(d.path)
		return ref, err
	}
	return ref, d.disk.Remove(d.path)
}
