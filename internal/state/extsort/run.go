package extsort

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"math/rand/v2"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/stored"
)

const (
	// pageBytes is the size of the pieces in which a run is read.
	pageBytes = 32 << 10
	// On disk a page starts with its length and its checksum.
	pageHeader = 8
	// writeBytes is how much of a run is written at once.
	writeBytes = 256 << 10
)

// A run is sorted items, in memory or on disk.
type run[L any] struct {
	items L
	// open reads its encoded pages. It is nil while the run is in memory.
	open func(context.Context) (io.ReadCloser, error)
	// saved describes it to the store, if it is there.
	saved *savedRun
}

// pagesOf cuts a list into pages. The first has a random length: runs of similar data would
// otherwise end their pages at the same places in the order, which makes slices uneven.
func pagesOf[L any](f Format[L], list L) iter.Seq[L] {
	return func(yield func(L) bool) {
		n := f.Len(list)
		perPage := n*pageBytes/(f.Size(list)+1) + 1
		for from, to := 0, rand.IntN(perPage)+1; from < n; from, to = to, to+perPage {
			if !yield(f.Slice(list, from, min(to, n))) {
				return
			}
		}
	}
}

// pages yields the run's pages, none of which is empty.
func (r *run[L]) pages(ctx context.Context, f Format[L]) iter.Seq2[L, error] {
	return func(yield func(L, error) bool) {
		var page L
		if r.open == nil {
			for page := range pagesOf(f, r.items) {
				if !yield(page, nil) {
					break
				}
			}
			return
		}
		file, err := r.open(ctx)
		if err != nil {
			yield(page, err)
			return
		}
		defer func() { _ = file.Close() }()
		for err == nil {
			page, err = readPage(f, file)
			if errors.Is(err, io.EOF) || !yield(page, err) {
				return
			}
		}
	}
}

// writePages writes a list as pages, and returns the size of the largest.
func writePages[L any](f Format[L], w io.Writer, list L) (largest int, err error) {
	data := make([]byte, 0, min(f.Size(list), writeBytes)+2*pageBytes)
	for page := range pagesOf(f, list) {
		if len(data) >= writeBytes {
			if _, err := w.Write(data); err != nil {
				return 0, err
			}
			data = data[:0]
		}
		start := len(data)
		data, err = f.Encode(append(data, make([]byte, pageHeader)...), page)
		if err != nil {
			return 0, err
		}
		body := data[start+pageHeader:]
		binary.LittleEndian.PutUint32(data[start:], uint32(len(body)))
		binary.LittleEndian.PutUint32(data[start+4:], stored.Checksum(body))
		largest = max(largest, len(body))
	}
	_, err = w.Write(data)
	return largest, err
}

// readPage returns io.EOF after the last page.
func readPage[L any](f Format[L], file io.Reader) (page L, err error) {
	var header [pageHeader]byte
	var body []byte
	_, err = io.ReadFull(file, header[:])
	if err == io.EOF {
		return page, err
	}
	if err == nil {
		body = make([]byte, binary.LittleEndian.Uint32(header[:]))
		_, err = io.ReadFull(file, body)
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), err == nil && stored.Checksum(body) != binary.LittleEndian.Uint32(header[4:]):
		return page, checkpoint.ErrDamaged
	case err != nil:
		return page, err
	}
	return f.Decode(body)
}
