package checkpoint

import (
	"context"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
)

// Transient returns the store of a pipeline without state. It discards what is
// saved, and its blobs are temporary files that disappear with the process.
func Transient() Store {
	return &transient{owner: NewOwner(), files: map[string]*os.File{}}
}

type transient struct {
	owner Owner
	mu    sync.Mutex
	files map[string]*os.File
}

func (t *transient) Owner() Owner                                      { return t.owner }
func (*transient) Capabilities() Capabilities                          { return Capabilities{} }
func (t *transient) Blobs() Blobs                                      { return t }
func (*transient) Get(context.Context, string, string) ([]byte, error) { return nil, nil }
func (*transient) Save(context.Context, Delta) error                   { return nil }

func (*transient) Scan(context.Context, string, func(string, []byte) error) error { return nil }

func (t *transient) Create(_ context.Context, name string) (io.WriteCloser, error) {
	file, err := os.CreateTemp("", "streamer-")
	if err != nil {
		return nil, err
	}
	// Unlinked at once, so that a kill leaves nothing. Windows refuses; Delete removes it there.
	_ = os.Remove(file.Name())
	t.mu.Lock()
	defer t.mu.Unlock()
	t.files[name] = file
	return keptOpen{file}, nil
}

// keptOpen ignores Close, because an unlinked file can be read only through its descriptor.
type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }

func (t *transient) Open(_ context.Context, name string) (io.ReadCloser, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	file := t.files[name]
	if file == nil {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(io.NewSectionReader(file, 0, 1<<62)), nil
}

func (t *transient) Delete(_ context.Context, name string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	file := t.files[name]
	if file == nil {
		return nil
	}
	delete(t.files, name)
	defer func() { _ = os.Remove(file.Name()) }()
	return file.Close()
}

func (t *transient) List(context.Context) ([]string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.files)), nil
}

func (t *transient) Close() error {
	ctx := context.Background()
	names, err := t.List(ctx)
	for _, name := range names {
		if deleteErr := t.Delete(ctx, name); deleteErr != nil {
			err = deleteErr
		}
	}
	return err
}
