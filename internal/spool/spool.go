// Package spool keeps a sink's pending output in the checkpoint store, so that
// it can be delivered after a crash without the input.
package spool

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/streamer/streamer/checkpoint"
)

// inlineLimit is the most that rides in a checkpoint's own transaction.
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
	count  uint64
}

// New returns the spool of the sink with this stage id.
func New(store checkpoint.Store, id string) *Spool {
	sum := sha256.Sum256([]byte(id))
	return &Spool{store: store, prefix: fmt.Sprintf("%x-", sum[:6])}
}

// NewWriter starts a segment. It must not be called concurrently.
func (s *Spool) NewWriter(ctx context.Context) *Writer {
	s.count++
	name := fmt.Sprintf("%s%d-%d", s.prefix, s.store.Owner().Epoch, s.count)
	return &Writer{name: name, create: func() (io.WriteCloser, error) { return s.store.Blobs().Create(ctx, name) }}
}

// Open reads a segment.
func (s *Spool) Open(ctx context.Context, segment Segment) (io.ReadCloser, error) {
	if segment.Blob == "" {
		return io.NopCloser(bytes.NewReader(segment.Inline)), nil
	}
	return s.store.Blobs().Open(ctx, segment.Blob)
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

// Sweep frees what earlier runs left, except for keep.
func (s *Spool) Sweep(ctx context.Context, keep ...Segment) error {
	names, err := s.store.Blobs().List(ctx)
	if err != nil {
		return err
	}
	var strays []Segment
	for _, name := range names {
		if strings.HasPrefix(name, s.prefix) && !slices.ContainsFunc(keep, func(k Segment) bool { return k.Blob == name }) {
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
		if w.blob, err = w.create(); err != nil {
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
		_ = w.blob.Close()
		return Segment{}, err
	}
	return Segment{Blob: w.name, Size: w.size}, w.blob.Close()
}
