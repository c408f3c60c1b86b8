package filesink

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink/localdir"
	"github.com/streamer/streamer/internal/filesink/spool"
)

// DraftPrefix starts the names of the hidden files that Client.Create may leave if it is killed.
const DraftPrefix = hiddenPrefix + "draft-"

// A Retrier repeats the calls that fail with filestore.ErrUnavailable.
type Retrier struct{ conn connection }

// NewRetrier returns a retrier that reports outages on a stage. It waits for ever in an
// endless pipeline, and otherwise for giveUp, whose default is that of Options.GiveUp.
// Call it once the pipeline runs.
func NewRetrier(stage *flow.Stage, giveUp time.Duration) Retrier {
	limit := cmp.Or(giveUp, defaultGiveUp)
	if stage.Pipeline().Endless() {
		limit = 0
	}
	return Retrier{connection{policy: newPolicy()}.waiting(stage, limit)}
}

// QuickRetrier returns a retrier that tries only a few times.
func QuickRetrier() Retrier { return Retrier{connection{policy: newPolicy()}.quick()} }

// Do makes a call, and repeats it.
func (r Retrier) Do(ctx context.Context, call func(context.Context) error) error {
	return r.conn.do(ctx, call)
}

// Connect returns the client of a store. Nil stands for the local file system.
func (r Retrier) Connect(store filestore.WritableStore) *Client {
	if store == nil {
		store = localdir.New(disk.OS{})
	}
	c := r.conn
	c.store, c.writer = store, store.WriteTraits()
	return &Client{Store: store, conn: c}
}

// A Client reads and writes whole files that never change, in any kind of store.
// It repeats the calls that fail for a while. Paths are canonical.
type Client struct {
	Store   filestore.WritableStore
	conn    connection
	folders sync.Map // those that are known to be durable
}

// Stat describes a file.
func (c *Client) Stat(ctx context.Context, path string) (filestore.Info, error) {
	return c.conn.stat(ctx, path)
}

// List visits the files of a listing, each with its name below the listing's folder,
// until visit returns false. A file may come twice. A missing folder is empty.
func (c *Client) List(ctx context.Context, listing filestore.ListOptions, visit func(name string, info filestore.Info) bool) error {
	return c.conn.list(ctx, listing, visit)
}

// Read returns the content of a small file.
func (c *Client) Read(ctx context.Context, path string) ([]byte, error) {
	content, _, err := c.conn.readFile(ctx, path)
	return content, err
}

// ReadListed is Read for a file that Stat or List has described.
func (c *Client) ReadListed(ctx context.Context, info filestore.Info) ([]byte, error) {
	return c.conn.readListed(ctx, info)
}

// Open returns the content of a file, and its size. Each read is repeated by itself.
func (c *Client) Open(ctx context.Context, path string) (filestore.Content, int64, error) {
	info, err := c.conn.stat(ctx, path)
	if err != nil {
		return nil, 0, err
	}
	content, err := get(ctx, c.conn, func(ctx context.Context) (filestore.Content, error) { return c.Store.Open(ctx, info) })
	return retriedContent{content, ctx, c.conn}, info.Size, err
}

type retriedContent struct {
	filestore.Content
	ctx  context.Context
	conn connection
}

func (r retriedContent) ReadAt(b []byte, offset int64) (int, error) {
	return get(r.ctx, r.conn, func(context.Context) (int, error) { return r.Content.ReadAt(b, offset) })
}

// Write makes a durable file of what fill writes, and returns its size. No other writer
// may use the path, and readers may see the file unfinished. fill may be called again.
func (c *Client) Write(ctx context.Context, path string, fill func(io.Writer) error) (size int64, err error) {
	if c.conn.writer.Objects != nil {
		return c.upload(ctx, path, fill)
	}
	size, err = c.writeInFolder(ctx, path, fill)
	if err != nil {
		return 0, err
	}
	return size, c.conn.syncFolder(ctx, parentOf(path))
}

// WriteBytes is Write for content that is in memory.
func (c *Client) WriteBytes(ctx context.Context, path string, content []byte) error {
	if c.conn.writer.Objects != nil {
		return c.Replace(ctx, path, content) // which needs no temporary file
	}
	_, err := c.Write(ctx, path, writing(content))
	return err
}

// writeInFolder is Write in a file system, except that the file's name is not yet durable.
func (c *Client) writeInFolder(ctx context.Context, path string, fill func(io.Writer) error) (size int64, err error) {
	folder := parentOf(path)
	if err := c.makeFolder(ctx, folder); err != nil {
		return 0, err
	}
	filled := false
	err = c.createFile(ctx, path, func(file io.Writer) error {
		var stats flow.StageStats
		buffer := bufio.NewWriterSize(counted{file, &stats}, sealBuffer)
		err := cmp.Or(fill(buffer), buffer.Flush())
		size, filled = stats.Bytes.Load(), true
		return err
	})
	if errors.Is(err, fs.ErrNotExist) && !filled { // another engine's vacuum removes empty folders
		c.folders.Delete(folder)
		return c.writeInFolder(ctx, path, fill)
	}
	return size, err
}

// createFile has a disk keep up with a large file, so that the last sync is short.
func (c *Client) createFile(ctx context.Context, path string, fill func(io.Writer) error) error {
	if c.conn.writer.Disk == nil {
		return c.conn.createFile(ctx, path, fill)
	}
	file, err := c.conn.writer.Disk.CreateFile(path)
	if err != nil {
		return err
	}
	if err := fill(&disk.SyncingWriter{File: file}); err != nil {
		_ = file.Close()
		return err
	}
	return disk.Finish(file)
}

// makeFolder makes a folder durably. On a disk it starts from the last level that is
// there, since a run may have been killed between making that one and syncing it.
func (c *Client) makeFolder(ctx context.Context, folder string) error {
	if _, made := c.folders.Load(folder); made {
		return nil
	}
	if c.conn.writer.Disk != nil && parentOf(folder) != folder {
		if _, err := c.conn.stat(ctx, folder); errors.Is(err, fs.ErrNotExist) {
			c.folders.Delete(parentOf(folder))
			if err := c.makeFolder(ctx, parentOf(folder)); err != nil {
				return err
			}
		}
	}
	err := c.conn.mkdirAll(ctx, folder)
	if err == nil {
		c.folders.Store(folder, true)
	}
	return err
}

// upload collects an object in a temporary file, since a request must know its size.
func (c *Client) upload(ctx context.Context, path string, fill func(io.Writer) error) (int64, error) {
	temporary := checkpoint.Transient()
	defer temporary.Close()
	spools := &spools{Spool: spool.New(temporary, "")}
	writer := spools.NewWriter(ctx)
	if err := fill(writer); err != nil {
		return 0, err
	}
	segment, err := writer.Seal()
	if err != nil {
		return 0, err
	}
	return segment.Size, c.conn.put(ctx, path, spools.body(ctx, []spool.Segment{segment}), filestore.PutOptions{Replaces: filestore.AnyTag})
}

// Create shows a durable file in one step, or fails with fs.ErrExist if the path is
// taken. That may be by this very call, if a reply was lost.
func (c *Client) Create(ctx context.Context, path string, content []byte) error {
	if c.conn.writer.Objects != nil {
		err := c.conn.put(ctx, path, bodyOf(content), filestore.PutOptions{})
		if errors.Is(err, filestore.ErrChanged) {
			return fs.ErrExist
		}
		return err
	}
	return c.show(ctx, path, content, func(draft string) error { return c.conn.rename(ctx, draft, path) })
}

// show writes a hidden file beside a path, which move then puts there.
func (c *Client) show(ctx context.Context, path string, content []byte, move func(draft string) error) error {
	draft := filestore.Join(parentOf(path), DraftPrefix+strings.ToLower(rand.Text()))
	_, err := c.writeInFolder(ctx, draft, writing(content))
	if err == nil {
		err = move(draft)
	}
	if err != nil {
		_ = c.conn.quick().delete(ctx, draft)
		return err
	}
	return c.conn.syncFolder(ctx, parentOf(path))
}

// Replace is Create for a file that may exist. In a remote file system, the path has none for a moment.
func (c *Client) Replace(ctx context.Context, path string, content []byte) error {
	if c.conn.writer.Objects != nil {
		return c.conn.put(ctx, path, bodyOf(content), filestore.PutOptions{Replaces: filestore.AnyTag})
	}
	return disk.Ignore(c.show(ctx, path, content, func(draft string) error {
		if c.conn.writer.Disk != nil {
			return c.conn.writer.Disk.Replace(draft, path)
		}
		return cmp.Or(c.conn.delete(ctx, path), c.conn.rename(ctx, draft, path))
	}), fs.ErrExist)
}

// Delete removes files, several at once. A missing one is no error.
func (c *Client) Delete(ctx context.Context, paths ...string) error {
	return forEach(ctx, parallelParts, paths, func(ctx context.Context, path string) error {
		if c.conn.writer.Objects != nil {
			return c.conn.deleteObject(ctx, path, "")
		}
		return c.conn.delete(ctx, path)
	})
}

// Sync makes the names in a folder durable, also those that a killed process made.
func (c *Client) Sync(ctx context.Context, folder string) error {
	if c.conn.writer.Objects != nil {
		return nil
	}
	return ignoreMissing(c.conn.syncFolder(ctx, folder))
}
