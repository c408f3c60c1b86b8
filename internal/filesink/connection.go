package filesink

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/retry"
)

const (
	firstPause = 10 * time.Millisecond
	maxPause   = 5 * time.Second
	// outageGrace is how long calls may fail before that is reported as an outage.
	outageGrace = 150 * time.Millisecond
	// quickTries bounds a call that the next run could also make.
	quickTries = 5
	// cleanupTimeout bounds all such calls at the end of a run, and
	// outageCleanupTimeout does so if the store was not answering.
	cleanupTimeout       = 5 * time.Second
	outageCleanupTimeout = 500 * time.Millisecond
)

// A connection calls a store, and repeats the calls that fail with
// filestore.ErrUnavailable. Its methods are those of the store, unless they say more.
type connection struct {
	store  filestore.WritableStore
	writer filestore.WriteTraits
	policy retry.Policy
	outage *outage // nil unless the connection waits
}

func connect(store filestore.WritableStore) connection {
	return connection{store: store, writer: store.WriteTraits(), policy: newPolicy()}
}

func newPolicy() retry.Policy {
	return retry.Policy{Temporary: isUnavailable, FirstPause: firstPause, MaxPause: maxPause}
}

func isUnavailable(err error) bool { return errors.Is(err, filestore.ErrUnavailable) }

// waiting returns a connection that waits out an outage of up to limit, or for ever
// if that is not positive, and reports it on a stage.
func (c connection) waiting(stage *flow.Stage, limit time.Duration) connection {
	c.outage = &outage{Outage: retry.Outage{Name: "the output", Log: stage.Log(), Down: &stage.Stats.Down}}
	c.policy.Limit, c.policy.Observer, c.policy.Grace = limit, c.outage, outageGrace
	return c
}

// quick returns a connection that tries only a few times.
func (c connection) quick() connection {
	c.policy.MaxTries, c.policy.Limit, c.policy.Observer = quickTries, 0, nil
	return c
}

// An outage also remembers whether the last call that was blocked ended without an answer.
type outage struct {
	retry.Outage
	unanswered atomic.Bool
}

func (o *outage) Unblocked(recovered bool) {
	o.unanswered.Store(!recovered)
	o.Outage.Unblocked(recovered)
}

// cleanupContext returns a context for cleaning up, which lasts even if ctx has ended.
// It allows extra time only if the store answers, so that an outage cannot delay a stop.
func (c connection) cleanupContext(ctx context.Context, extra time.Duration) (context.Context, context.CancelFunc) {
	timeout := cleanupTimeout + extra
	if c.outage.unanswered.Load() {
		timeout = outageCleanupTimeout
	}
	return context.WithTimeout(context.WithoutCancel(ctx), timeout)
}

func (c connection) do(ctx context.Context, call func(context.Context) error) error {
	err := c.policy.Do(ctx, call)
	if errors.Is(err, retry.ErrGaveUp) {
		return option.Errorf("%w; --give-up sets how long to wait", err)
	}
	return err
}

// get is connection.do for a call that returns a value.
func get[T any](ctx context.Context, c connection, call func(context.Context) (T, error)) (value T, err error) {
	err = c.do(ctx, func(ctx context.Context) (err error) {
		value, err = call(ctx)
		return err
	})
	return value, err
}

// forEach calls do for the items, at most limit at once, until a call fails.
func forEach[T any](ctx context.Context, limit int, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, item)
		})
	}
	return group.Wait()
}

// Reading, in any store.

func (c connection) stat(ctx context.Context, path string) (filestore.Info, error) {
	return get(ctx, c, func(ctx context.Context) (filestore.Info, error) { return c.store.Stat(ctx, path) })
}

var errStopListing = errors.New("the listing was stopped")

// list gives visit each file and its name below the listing's folder, until visit
// returns false. After a failure the listing may start again, so a file may come twice.
func (c connection) list(ctx context.Context, listing filestore.ListOptions, visit func(name string, info filestore.Info) bool) error {
	err := c.do(ctx, func(ctx context.Context) error {
		return c.store.List(ctx, listing, func(info filestore.Info) error {
			listing.After = info.Path
			name, below := strings.CutPrefix(info.Path, listing.Folder+"/")
			if below && strings.HasPrefix(name, listing.Prefix) && !visit(name, info) {
				return errStopListing
			}
			return nil
		})
	})
	if errors.Is(err, errStopListing) {
		return nil
	}
	return ignoreMissing(err)
}

// probe finds out whether a folder could be listed, which shows a missing bucket or wrong credentials.
func (c connection) probe(ctx context.Context, folder string) error {
	return c.list(ctx, filestore.ListOptions{Folder: folder}, func(string, filestore.Info) bool { return false })
}

// readFile returns the content of a small file, and its tag.
func (c connection) readFile(ctx context.Context, path string) (content []byte, tag string, err error) {
	info, err := c.stat(ctx, path)
	if err == nil {
		content, err = c.readListed(ctx, info)
	}
	return content, info.Tag, err
}

func (c connection) readListed(ctx context.Context, info filestore.Info) ([]byte, error) {
	if info.Size == 0 {
		return nil, nil
	}
	content := make([]byte, info.Size)
	return content, c.do(ctx, func(ctx context.Context) error {
		file, err := c.store.Open(ctx, info)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.ReadFull(io.NewSectionReader(file, 0, info.Size), content)
		return err
	})
}

// Writing objects.

func bodyOf(content []byte) filestore.Body {
	return filestore.Body{Size: int64(len(content)), Open: func() io.ReadCloser { return io.NopCloser(bytes.NewReader(content)) }}
}

func (c connection) put(ctx context.Context, path string, body filestore.Body, options filestore.PutOptions) error {
	return c.do(ctx, func(ctx context.Context) error { return c.writer.Objects.Put(ctx, path, body, options) })
}

func (c connection) head(ctx context.Context, path string) (filestore.Object, error) {
	return get(ctx, c, func(ctx context.Context) (filestore.Object, error) { return c.writer.Objects.Head(ctx, path) })
}

func (c connection) deleteObject(ctx context.Context, path, tag string) error {
	return c.do(ctx, func(ctx context.Context) error { return c.writer.Objects.Delete(ctx, path, tag) })
}

// beginUpload also aborts the uploads that its failed tries may have begun.
func (c connection) beginUpload(ctx context.Context, path string, metadata map[string]string) (string, error) {
	tries := 0
	id, err := get(ctx, c, func(ctx context.Context) (string, error) {
		tries++
		return c.writer.Uploads.BeginUpload(ctx, path, metadata)
	})
	if err == nil && tries > 1 {
		// What this misses, the next run aborts.
		_ = c.quick().abortUploads(ctx, path, func(other filestore.Upload) bool { return other.Path == path && other.ID != id })
	}
	return id, err
}

func (c connection) uploadChunk(ctx context.Context, upload filestore.Upload, index int, body filestore.Body) (string, error) {
	return get(ctx, c, func(ctx context.Context) (string, error) {
		return c.writer.Uploads.UploadChunk(ctx, upload, index, body)
	})
}

func (c connection) completeUpload(ctx context.Context, upload filestore.Upload, receipts []string, options filestore.PutOptions) error {
	return c.do(ctx, func(ctx context.Context) error {
		return c.writer.Uploads.CompleteUpload(ctx, upload, receipts, options)
	})
}

func (c connection) abortUpload(ctx context.Context, upload filestore.Upload) error {
	return c.do(ctx, func(ctx context.Context) error { return c.writer.Uploads.AbortUpload(ctx, upload) })
}

// abortUploads aborts the chosen ones among the uploads whose paths start with prefix.
func (c connection) abortUploads(ctx context.Context, prefix string, chosen func(filestore.Upload) bool) error {
	uploads, err := get(ctx, c, func(ctx context.Context) ([]filestore.Upload, error) {
		return c.writer.Uploads.ListUploads(ctx, prefix)
	})
	for _, upload := range uploads {
		if err == nil && strings.HasPrefix(upload.Path, prefix) && chosen(upload) {
			err = c.abortUpload(ctx, upload)
		}
	}
	return err
}

// Writing in a file system.

// parentOf returns the folder that holds a path.
func parentOf(path string) string {
	folder, _ := filestore.Split(path)
	if !strings.Contains(folder, "/") {
		return folder + "/" // the root, or that of a Windows drive
	}
	return folder
}

func (c connection) readDir(ctx context.Context, folder string) ([]fs.DirEntry, error) {
	return get(ctx, c, func(ctx context.Context) ([]fs.DirEntry, error) { return c.writer.FileSystem.ReadDir(ctx, folder) })
}

// mkdir accepts a folder that exists. Where letter case is ignored, two partitions may share one.
func (c connection) mkdir(ctx context.Context, folder string) error {
	err := c.do(ctx, func(ctx context.Context) error { return c.writer.FileSystem.Mkdir(ctx, folder) })
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (c connection) mkdirAll(ctx context.Context, folder string) error {
	return c.do(ctx, func(ctx context.Context) error { return c.writer.FileSystem.MkdirAll(ctx, folder) })
}

// createFile makes a durable file of what fill writes. A new try starts a new file.
func (c connection) createFile(ctx context.Context, path string, fill func(io.Writer) error) error {
	tries := 0
	return c.do(ctx, func(ctx context.Context) error {
		tries++
		if tries > 1 {
			if err := ignoreMissing(c.writer.FileSystem.Delete(ctx, path)); err != nil {
				return err
			}
		}
		file, err := c.writer.FileSystem.Create(ctx, path)
		if err != nil {
			return err
		}
		return cmp.Or(fill(file), file.Close())
	})
}

func (c connection) writeFile(ctx context.Context, path string, content []byte) error {
	return c.createFile(ctx, path, writing(content))
}

// writing returns a function that fills a file with content.
func writing(content []byte) func(io.Writer) error {
	return func(file io.Writer) error { return copySpool(file, bytes.NewReader(content)) }
}

// rename succeeds if a try that seemed to fail has moved the file. It knows that by
// the file's absence from a folder that is still there.
func (c connection) rename(ctx context.Context, from, to string) error {
	tries := 0
	return c.do(ctx, func(ctx context.Context) error {
		tries++
		err := c.writer.FileSystem.Rename(ctx, from, to)
		if tries == 1 || !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if moved, statErr := c.isGone(ctx, from); moved || statErr != nil {
			return statErr
		}
		return err
	})
}

// isGone reports whether a file is missing although its folder is there.
func (c connection) isGone(ctx context.Context, path string) (bool, error) {
	if _, err := c.stat(ctx, path); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	_, err := c.stat(ctx, parentOf(path))
	return err == nil, ignoreMissing(err)
}

// delete accepts a file or folder that is missing.
func (c connection) delete(ctx context.Context, path string) error {
	return ignoreMissing(c.do(ctx, func(ctx context.Context) error { return c.writer.FileSystem.Delete(ctx, path) }))
}

func (c connection) deleteAll(ctx context.Context, path string) error {
	return c.do(ctx, func(ctx context.Context) error { return c.writer.FileSystem.DeleteAll(ctx, path) })
}

func (c connection) syncFolder(ctx context.Context, folder string) error {
	return c.do(ctx, func(ctx context.Context) error { return c.writer.FileSystem.SyncFolder(ctx, folder) })
}
