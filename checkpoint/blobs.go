package checkpoint

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/streamer/streamer/internal/base/disk"
)

// dirBlobs keeps each blob as a file in one directory.
type dirBlobs struct {
	disk disk.FS
	dir  string
}

func (d dirBlobs) path(name string) string { return filepath.Join(d.dir, name) }

func (d dirBlobs) Create(_ context.Context, name string) (io.WriteCloser, error) {
	file, err := d.disk.Create(d.path(name), 0o600)
	if err != nil {
		return nil, err
	}
	return blobWriter{&disk.SyncingWriter{File: file}, d}, nil
}

func (d dirBlobs) Open(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(d.path(name))
}

func (d dirBlobs) Delete(_ context.Context, name string) error {
	return disk.Ignore(d.disk.Remove(d.path(name)), os.ErrNotExist)
}

func (d dirBlobs) List(context.Context) ([]string, error) {
	entries, err := os.ReadDir(d.dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// A blobWriter syncs its file and the file's name when it is closed.
type blobWriter struct {
	*disk.SyncingWriter
	blobs dirBlobs
}

func (b blobWriter) Close() error {
	return cmp.Or(disk.Finish(b.File), b.blobs.disk.SyncDir(b.blobs.dir))
}
