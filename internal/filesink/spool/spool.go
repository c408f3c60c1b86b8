// Package spool keeps a sink's pending output in the checkpoint store, so that
// it can be delivered after a crash without the input.
package spool

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"github.com/streamer/streamer/checkpoint"
)

// inlineLimit is the largest segment that is saved inside a checkpoint. A larger one is a blob.
const inlineLimit = 128 << 10

// A Segment is spooled bytes. It is meant to be saved as JSON in an intent.
type Segment struct {
	Inline []byte `json:",omitempty"`
	Blob   string `json:",omitempty"`
	Size   int64
}

// A Spool makes the segments of one sink.
type Spool struct {
	store  checkpoint.Store
	prefix string
}

// segmentCount makes names unique among the pipelines that use one opening of a store in turn.
var segmentCount atomic.Uint64

// New returns the spool of the sink with this stage id.
func New(store checkpoint.Store, id string) *Spool {
	sum := sha256.Sum256([]byte(id))
	return &Spool{store: store, prefix: fmt.Sprintf("%x-", sum[:6])}
}

// NewWriter starts a segment.
func (s *Spool) NewWriter(ctx context.Context) *Writer {
	name := fmt.Sprintf("%s%d-%d", s.prefix, s.store.Owner().Epoch, segmentCount.Add(1))
	return &Writer{name: name, create: func() (io.WriteCloser, error) { return s.store.Blobs().Create(ctx, name) }}
}

// Open reads a segment.
func (s *Spool) Open(ctx context.Context, segment Segment) (io.ReadCloser, error) {
	if segment.Blob == "" {
		return io.NopCloser(bytes.NewReader(segment.Inline)), nil
	}
	blob, err := s.store.Blobs().Open(ctx, segment.Blob)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the state lacks pending output (%w), so %w", err, checkpoint.ErrDamaged)
	}
	if err != nil {
		return nil, err
	}
	return &sizedBlob{ReadCloser: blob, missing: segment.Size}, nil
}

// A sizedBlob fails if the blob is shorter or longer than its segment.
type sizedBlob struct {
	io.ReadCloser
	missing int64
}

func (b *sizedBlob) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.missing -= int64(n)
	if b.missing < 0 || b.missing > 0 && err == io.EOF {
		return 0, fmt.Errorf("pending output in the state has the wrong size, so %w", checkpoint.ErrDamaged)
	}
	return n, err
}

// Release frees segments that no saved checkpoint needs any more.
func (s *Spool) Release(ctx context.Context, segments ...Segment) error {
	for _, segment := range segments {
		if segment.Blob == "" {
			continue
		}
		if err := s.store.Blobs().Delete(ctx, segment.Blob); err != nil {
			return err
		}
	}
	return nil
}

// Sweep frees what earlier epochs left, except for keep. It spares the blobs of later
// epochs, which belong to a process that has taken over the state.
func (s *Spool) Sweep(ctx context.Context, keep ...Segment) error {
	names, err := s.store.Blobs().List(ctx)
	if err != nil {
		return err
	}
	kept := map[string]bool{}
	for _, segment := range keep {
		kept[segment.Blob] = true
	}
	var strays []Segment
	for _, name := range names {
		var epoch uint64
		if _, err := fmt.Sscanf(name, s.prefix+"%d-", &epoch); err == nil && epoch < s.store.Owner().Epoch && !kept[name] {
			strays = append(strays, Segment{Blob: name})
		}
	}
	return s.Release(ctx, strays...)
}

// A Writer fills one segment, in bounded memory.
type Writer struct {
	name   string
	create func() (io.WriteCloser, error)
	blob   io.WriteCloser
	buffer []byte
	size   int64
}

// Size returns the number of bytes written.
func (w *Writer) Size() int64 { return w.size }

func (w *Writer) Write(p []byte) (int, error) {
	w.buffer = append(w.buffer, p...)
	w.size += int64(len(p))
	if len(w.buffer) <= inlineLimit {
		return len(p), nil
	}
	return len(p), w.spill()
}

func (w *Writer) spill() (err error) {
	if w.blob == nil {
		w.blob, err = w.create()
		if err != nil {
			return err
		}
	}
	_, err = w.blob.Write(w.buffer)
	w.buffer = w.buffer[:0]
	return err
}

// Seal ends the segment and makes it durable.
func (w *Writer) Seal() (Segment, error) {
	if w.blob == nil {
		return Segment{Inline: w.buffer, Size: w.size}, nil
	}
	if err := w.spill(); err != nil {
		w.Abandon()
		return Segment{}, err
	}
	return Segment{Blob: w.name, Size: w.size}, w.blob.Close()
}

// Abandon closes a segment that will not be sealed. The next Sweep frees it.
func (w *Writer) Abandon() {
	if w.blob != nil {
		_ = w.blob.Close()
	}
}

// Held returns the bytes of memory that the writer keeps.
func (w *Writer) Held() int { return cap(w.buffer) }

// Spill frees that memory. The segment is then a blob, however small it stays.
func (w *Writer) Spill() error {
	err := w.spill()
	w.buffer = nil
	return err
}

// Peek returns a segment of what has been written, if all of it is still in
// memory. The writer can go on.
func (w *Writer) Peek() (Segment, bool) {
	if w.blob != nil {
		return Segment{}, false
	}
	return Segment{Inline: bytes.Clone(w.buffer), Size: w.size}, true
}
