package spool

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func open(t *testing.T, dir string) checkpoint.Store {
	store, err := checkpoint.Open(dir)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func content(size int) []byte { return bytes.Repeat([]byte("0123456"), size)[:size] }

func write(t *testing.T, s *Spool, size int) Segment {
	writer := s.NewWriter(t.Context())
	for piece := range slices.Chunk(content(size), 50_000) {
		_, err := writer.Write(piece)
		expect.NoError(t, err)
	}
	segment, err := writer.Seal()
	expect.NoError(t, err)
	return segment
}

func read(t *testing.T, s *Spool, segment Segment) ([]byte, error) {
	reader, err := s.Open(t.Context(), segment)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return io.ReadAll(reader)
}

func TestSegmentsComeBack(t *testing.T) {
	for _, store := range []checkpoint.Store{open(t, t.TempDir()), checkpoint.Transient()} {
		s := New(store, "sink")
		for _, size := range []int{0, 1, inlineLimit, inlineLimit + 1, 5*inlineLimit + 3} {
			segment := write(t, s, size)
			got, err := read(t, s, segment)
			if err != nil || !bytes.Equal(got, content(size)) || (segment.Blob == "") != (size <= inlineLimit) {
				t.Errorf("%d bytes in blob %q came back as %d, %v", size, segment.Blob, len(got), err)
			}
			expect.NoError(t, s.Release(t.Context(), segment))
		}
		if names, err := store.Blobs().List(t.Context()); len(names) > 0 || err != nil {
			t.Errorf("left %q, %v", names, err)
		}
	}
}

func TestSweepFreesOnlyItsOwnPast(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir)
	stale := New(first, "sink")
	kept, foreign := write(t, stale, inlineLimit+1), write(t, New(first, "other"), inlineLimit+1)
	write(t, stale, inlineLimit+1)
	expect.NoError(t, first.Close())

	second := open(t, dir)
	current := New(second, "sink")
	later := write(t, current, inlineLimit+1)
	expect.NoError(t, errors.Join(current.Sweep(t.Context(), kept), stale.Sweep(t.Context())))
	names, err := second.Blobs().List(t.Context())
	expect.NoError(t, err)
	if want := slices.Sorted(slices.Values([]string{kept.Blob, foreign.Blob, later.Blob})); !slices.Equal(names, want) {
		t.Errorf("left %q, want %q", names, want)
	}
}

func TestDamagedBlobIsAnError(t *testing.T) {
	dir := t.TempDir()
	s := New(open(t, dir), "sink")
	segment := write(t, s, inlineLimit+1)
	path := filepath.Join(dir, "blobs", segment.Blob)
	for _, damage := range []func() error{
		func() error { return os.Truncate(path, inlineLimit) },
		func() error { return os.Truncate(path, inlineLimit+2) },
		func() error { return os.Remove(path) },
	} {
		expect.NoError(t, damage())
		if _, err := read(t, s, segment); !errors.Is(err, checkpoint.ErrDamaged) {
			t.Errorf("got %v, want ErrDamaged", err)
		}
	}
}
