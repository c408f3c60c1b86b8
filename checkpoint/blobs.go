package checkpoint

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// dirBlobs keeps each blob as a file in one directory.
type dirBlobs string

func (d dirBlobs) path(name string) string { return filepath.Join(string(d), name) }

func (d dirBlobs) Create(_ context.Context, name string) (io.WriteCloser, error) {
	file, err := os.OpenFile(d.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return durableFile{file}, nil
}

func (d dirBlobs) Open(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(d.path(name))
}

func (d dirBlobs) Delete(_ context.Context, name string) error {
	if err := os.Remove(d.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (d dirBlobs) List(context.Context) ([]string, error) {
	entries, err := os.ReadDir(string(d))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

type durableFile struct{ *os.File }

func (f durableFile) Close() error {
	return errors.Join(f.Sync(), f.File.Close(), syncDir(filepath.Dir(f.Name())))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
