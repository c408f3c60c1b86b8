package natsstore

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/nats/natsclient"
)

// blobs keeps each blob as pieces under the key blob.NAME.
type blobs struct{ *Store }

func (b blobs) Create(ctx context.Context, name string) (io.WriteCloser, error) {
	if err := b.checkWritable(); err != nil {
		return nil, err
	}
	return b.bucket.newPieceWriter(ctx, "blob."+name), nil
}

func (b blobs) checkWritable() error {
	b.saving.Lock()
	defer b.saving.Unlock()
	return b.saveErr
}

func (b blobs) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	pieces := b.bucket.newPieceReader(ctx, "blob."+name)
	if err := pieces.fetch(); err != nil {
		return nil, err
	}
	return io.NopCloser(pieces), nil
}

func (b blobs) Delete(ctx context.Context, name string) error {
	if err := b.checkWritable(); err != nil {
		return err
	}
	return b.bucket.purge(ctx, jetstream.WithPurgeSubject(b.bucket.keys+"blob."+name+".*"))
}

func (b blobs) List(ctx context.Context) (names []string, err error) {
	prefix := b.bucket.keys + "blob."
	err = b.bucket.Retry(ctx, func() error {
		info, err := natsclient.Call(ctx, b.bucket.Client, func(ctx context.Context) (*jetstream.StreamInfo, error) {
			return b.bucket.API.Info(ctx, jetstream.WithSubjectFilter(prefix+"*.0"))
		})
		if err != nil {
			return err
		}
		for subject := range info.State.Subjects {
			names = append(names, strings.TrimSuffix(strings.TrimPrefix(subject, prefix), ".0"))
		}
		return nil
	})
	slices.Sort(names)
	return names, err
}

// headerMore is on every piece but the last.
const headerMore = "Streamer-More"

// pieces are the numbered values that hold a byte string of any size.
type pieces struct {
	ctx    context.Context
	bucket *bucket
	key    string
	count  int
	buffer []byte
}

func (p *pieces) nextSubject() string {
	p.count++
	return fmt.Sprint(p.bucket.keys, p.key, ".", p.count-1)
}

type pieceWriter struct{ pieces }

func (b *bucket) newPieceWriter(ctx context.Context, key string) *pieceWriter {
	return &pieceWriter{pieces{ctx: ctx, bucket: b, key: key}}
}

func (w *pieceWriter) Write(data []byte) (written int, err error) {
	for len(data) > written && err == nil {
		n := min(len(data)-written, w.bucket.pieceSize-len(w.buffer))
		w.buffer = append(w.buffer, data[written:written+n]...)
		written += n
		if len(w.buffer) == w.bucket.pieceSize {
			err = w.flush(nats.Header{headerMore: {"true"}})
		}
	}
	return written, err
}

func (w *pieceWriter) Close() error { return w.flush(nil) }

func (w *pieceWriter) flush(header nats.Header) error {
	_, err := w.bucket.put(w.ctx, &nats.Msg{Subject: w.nextSubject(), Header: header, Data: w.buffer})
	w.buffer = w.buffer[:0]
	return err
}

type pieceReader struct {
	pieces
	ended bool
}

func (b *bucket) newPieceReader(ctx context.Context, key string) *pieceReader {
	return &pieceReader{pieces: pieces{ctx: ctx, bucket: b, key: key}}
}

func (r *pieceReader) fetch() error {
	piece, err := r.bucket.last(r.ctx, r.nextSubject())
	if err != nil {
		return err
	}
	if piece == nil {
		return fmt.Errorf("%s, piece %d: %w", r.key, r.count, fs.ErrNotExist)
	}
	r.buffer, r.ended = piece.Data, piece.Header.Get(headerMore) == ""
	return nil
}

func (r *pieceReader) Read(into []byte) (int, error) {
	for len(r.buffer) == 0 {
		if r.ended {
			return 0, io.EOF
		}
		if err := r.fetch(); err != nil {
			return 0, err
		}
	}
	n := copy(into, r.buffer)
	r.buffer = r.buffer[n:]
	return n, nil
}
