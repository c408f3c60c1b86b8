package filesink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesink/spool"
)

// stagedPiece is the size of each file of a staged blob but the last, which is smaller. It is more
// than a chunk of an upload, so that such a chunk is stored in the background.
const stagedPiece = 16 << 20

// A Staging returns a hidden folder in an output's own store. The client is nil while there is none.
type Staging func() (client *Client, folder string)

// newStagedSpools is newSpools, except that the lanes of a cluster keep their blobs in the output's
// store. They share one state, which could not take all that they write.
func newStagedSpools(r *run, staging Staging) *spools {
	s, store := newSpools(r), r.stage.Pipeline().Store()
	if store.Owner().Lane != 0 {
		s.Spool = spool.New(stagedStore{store, staging}, r.stage.StateID())
	}
	return s
}

// objectStaging returns the Staging of a folder of objects. Its name makes it part of the claim.
func objectStaging(r *run) Staging {
	client := &Client{Store: r.Store, conn: r.store}
	return func() (*Client, string) { return client, r.path(claimName(r.owner, r.stage.StateID()) + "-staged") }
}

// A stagedStore is a lane's state with its blobs elsewhere.
type stagedStore struct {
	checkpoint.Store
	staging Staging
}

func (s stagedStore) Blobs() checkpoint.Blobs {
	client, folder := s.staging()
	if client == nil {
		return s.Store.Blobs()
	}
	owner := s.Owner()
	return stagedBlobs{client, filestore.Join(folder, fmt.Sprint(owner.ID, "-", owner.Lane)), owner.Epoch, s.Store.Blobs()}
}

// stagedBlobs keeps a blob as the files NAME.0, NAME.1 and so on. It also finds the blobs that are in
// the state: those of format 1, and those from before a table had a place.
type stagedBlobs struct {
	client  *Client
	folder  string
	epoch   uint64
	inState checkpoint.Blobs
}

func (b stagedBlobs) Create(ctx context.Context, name string) (io.WriteCloser, error) {
	return &stagedWriter{stagedFiles{b, ctx, name, 0}, nil}, nil
}

func (b stagedBlobs) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	r := &stagedReader{stagedFiles: stagedFiles{b, ctx, name, 0}}
	if err := r.fetch(); errors.Is(err, fs.ErrNotExist) {
		return b.inState.Open(ctx, name)
	} else if err != nil {
		return nil, err
	}
	return io.NopCloser(r), nil
}

func (b stagedBlobs) Delete(ctx context.Context, name string) error {
	paths, err := b.files(ctx, name+".")
	switch {
	case err != nil:
		return err
	case len(paths) == 0:
		return b.inState.Delete(ctx, name)
	}
	return b.client.Delete(ctx, paths...)
}

func (b stagedBlobs) List(ctx context.Context) ([]string, error) {
	if b.epoch == 1 {
		return nil, nil // blobs are listed only to sweep those of earlier epochs
	}
	names, err := b.inState.List(ctx)
	if err != nil {
		return nil, err
	}
	paths, err := b.files(ctx, "")
	for _, path := range paths {
		_, file := filestore.Split(path)
		name, _, _ := strings.Cut(file, ".")
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (b stagedBlobs) files(ctx context.Context, prefix string) (paths []string, err error) {
	err = b.client.List(ctx, filestore.ListOptions{Folder: b.folder, Prefix: prefix}, func(_ string, info filestore.Info) bool {
		paths = append(paths, info.Path)
		return true
	})
	return paths, err
}

// stagedFiles are the files of one blob, in turn.
type stagedFiles struct {
	stagedBlobs
	ctx   context.Context
	name  string
	count int
}

func (f *stagedFiles) nextPath() string {
	f.count++
	return filestore.Join(f.folder, f.name+"."+strconv.Itoa(f.count-1))
}

type stagedWriter struct {
	stagedFiles
	buffer []byte
}

func (w *stagedWriter) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		n := min(len(data)-written, stagedPiece-len(w.buffer))
		w.buffer, written = append(w.buffer, data[written:written+n]...), written+n
		if len(w.buffer) == stagedPiece {
			err = w.flush()
		}
	}
	return written, err
}

func (w *stagedWriter) Close() error { return w.flush() }

func (w *stagedWriter) flush() error {
	content := w.buffer
	w.buffer = nil
	return w.client.WriteBytes(w.ctx, w.nextPath(), content)
}

type stagedReader struct {
	stagedFiles
	piece bytes.Reader
}

func (r *stagedReader) fetch() error {
	content, err := r.client.Read(r.ctx, r.nextPath())
	r.piece.Reset(content)
	return err
}

func (r *stagedReader) Read(into []byte) (int, error) {
	if r.piece.Len() == 0 && r.piece.Size() == stagedPiece {
		if err := r.fetch(); err != nil {
			return 0, err
		}
	}
	return r.piece.Read(into)
}
