package tree

import (
	"context"
	"io"
	"io/fs"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/remote"
)

// fileSystem implements filestore.FileSystem.
type fileSystem struct{ store *Store }

// do is Store.do on a server that can hold an output.
func (f fileSystem) do(ctx context.Context, path string, call func(conn Conn, name string) error) error {
	return f.store.do(ctx, path, func(conn Conn, name string) error {
		if err := conn.CheckWritable(); err != nil {
			return err
		}
		return call(conn, name)
	})
}

func (f fileSystem) ReadDir(ctx context.Context, folder string) (entries []fs.DirEntry, err error) {
	err = f.do(ctx, folder, func(conn Conn, name string) error {
		infos, err := conn.ReadDir(name)
		for _, info := range infos {
			entries = append(entries, fs.FileInfoToDirEntry(fileInfo{info}))
		}
		return err
	})
	return entries, err
}

func (f fileSystem) Mkdir(ctx context.Context, folder string) error {
	return f.do(ctx, folder, func(conn Conn, name string) error { return explainTaken(conn, name, conn.Mkdir(name)) })
}

func (f fileSystem) MkdirAll(ctx context.Context, folder string) error {
	return f.do(ctx, folder, Conn.MkdirAll)
}

func (f fileSystem) Rename(ctx context.Context, from, to string) error {
	return f.do(ctx, from, func(conn Conn, name string) error { return rename(conn, name, "/"+remote.Split(to).Path) })
}

func (f fileSystem) Delete(ctx context.Context, path string) error {
	return f.do(ctx, path, Conn.Delete)
}

func (f fileSystem) DeleteAll(ctx context.Context, path string) error {
	return f.do(ctx, path, Conn.DeleteAll)
}

func (f fileSystem) SyncFolder(ctx context.Context, folder string) error {
	return f.do(ctx, folder, Conn.SyncFolder)
}

func (f fileSystem) Create(ctx context.Context, path string) (io.WriteCloser, error) {
	server, name, err := f.store.locate(path)
	if err != nil {
		return nil, err
	}
	w := &writer{ctx: ctx, connection: server.acquire()}
	err = w.do(ctx, func(conn Conn) (err error) {
		if err := conn.CheckWritable(); err != nil {
			return err
		}
		w.file, err = conn.Create(name)
		return explainTaken(conn, name, err)
	})
	if err != nil {
		w.release()
		return nil, err
	}
	return w, nil
}

// A writer is a new file, which holds its connection until it is closed.
type writer struct {
	*connection
	ctx  context.Context
	file io.WriteCloser
}

func (w *writer) Write(p []byte) (n int, err error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	err = w.do(w.ctx, func(Conn) (err error) {
		n, err = w.file.Write(p)
		return err
	})
	return n, err
}

func (w *writer) Close() error {
	defer w.release()
	return w.do(w.ctx, func(Conn) error { return w.file.Close() })
}

// fileInfo is an entry of Conn.ReadDir as an fs.FileInfo.
type fileInfo struct{ info filestore.Info }

func (f fileInfo) Name() string       { return f.info.Path }
func (f fileInfo) Size() int64        { return f.info.Size }
func (f fileInfo) ModTime() time.Time { return f.info.Modified }
func (f fileInfo) IsDir() bool        { return f.info.Kind == filestore.Folder && !f.info.Linked }
func (fileInfo) Sys() any             { return nil }

func (f fileInfo) Mode() fs.FileMode {
	if f.IsDir() {
		return fs.ModeDir
	}
	return 0
}
