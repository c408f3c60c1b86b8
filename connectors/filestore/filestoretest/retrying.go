package filestoretest

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/retry"
)

// policy repeats a call that the store reports as unavailable, as streamer would. Even
// a healthy server causes that, as when it closes the connection after a refusal.
var policy = retry.Policy{
	Temporary:  func(err error) bool { return errors.Is(err, filestore.ErrUnavailable) },
	FirstPause: 10 * time.Millisecond, MaxPause: time.Second, Limit: 30 * time.Second,
}

type retryingStore struct{ filestore.Store }

func (r retryingStore) Stat(ctx context.Context, path string) (filestore.Info, error) {
	return retry.Get(ctx, policy, func(ctx context.Context) (filestore.Info, error) { return r.Store.Stat(ctx, path) })
}

// List visits each file once, however many tries it takes.
func (r retryingStore) List(ctx context.Context, listing filestore.ListOptions, visit func(filestore.Info) error) error {
	earlier := map[string]bool{}
	return policy.Do(ctx, func(ctx context.Context) error {
		visited := map[string]bool{}
		defer maps.Copy(earlier, visited)
		return r.Store.List(ctx, listing, func(info filestore.Info) error {
			if earlier[info.Path] {
				return nil
			}
			visited[info.Path] = true
			return visit(info)
		})
	})
}

func (r retryingStore) Remove(ctx context.Context, info filestore.Info) error {
	return policy.Do(ctx, func(ctx context.Context) error { return r.Store.Remove(ctx, info) })
}

func (r retryingStore) Move(ctx context.Context, info filestore.Info, to string) error {
	return policy.Do(ctx, func(ctx context.Context) error { return r.Store.Move(ctx, info, to) })
}

type retryingContent struct {
	filestore.Content
	ctx context.Context
}

// openRetrying opens a file whose reads are repeated too.
func openRetrying(ctx context.Context, open opener, info filestore.Info) (filestore.Content, error) {
	content, err := retry.Get(ctx, policy, func(ctx context.Context) (filestore.Content, error) { return open(ctx, info) })
	return retryingContent{content, ctx}, err
}

func (r retryingContent) ReadAt(p []byte, offset int64) (int, error) {
	return retry.Get(r.ctx, policy, func(context.Context) (int, error) { return r.Content.ReadAt(p, offset) })
}

// withRetries returns traits whose Objects and Uploads repeat their calls.
func withRetries(traits filestore.WriteTraits) filestore.WriteTraits {
	if traits.Objects != nil {
		traits.Objects = retryingObjects{traits.Objects}
	}
	if traits.Uploads != nil {
		traits.Uploads = retryingUploads{traits.Uploads}
	}
	return traits
}

type retryingObjects struct{ inner filestore.Objects }

func (r retryingObjects) Put(ctx context.Context, path string, body filestore.Body, options filestore.PutOptions) error {
	return policy.Do(ctx, func(ctx context.Context) error { return r.inner.Put(ctx, path, body, options) })
}

func (r retryingObjects) Head(ctx context.Context, path string) (filestore.Object, error) {
	return retry.Get(ctx, policy, func(ctx context.Context) (filestore.Object, error) { return r.inner.Head(ctx, path) })
}

func (r retryingObjects) Delete(ctx context.Context, path, tag string) error {
	return policy.Do(ctx, func(ctx context.Context) error { return r.inner.Delete(ctx, path, tag) })
}

type retryingUploads struct{ inner filestore.Uploads }

func (r retryingUploads) BeginUpload(ctx context.Context, path string, metadata map[string]string) (string, error) {
	return retry.Get(ctx, policy, func(ctx context.Context) (string, error) { return r.inner.BeginUpload(ctx, path, metadata) })
}

func (r retryingUploads) UploadChunk(ctx context.Context, upload filestore.Upload, index int, body filestore.Body) (string, error) {
	return retry.Get(ctx, policy, func(ctx context.Context) (string, error) { return r.inner.UploadChunk(ctx, upload, index, body) })
}

func (r retryingUploads) CompleteUpload(ctx context.Context, upload filestore.Upload, receipts []string, options filestore.PutOptions) error {
	return policy.Do(ctx, func(ctx context.Context) error { return r.inner.CompleteUpload(ctx, upload, receipts, options) })
}

func (r retryingUploads) AbortUpload(ctx context.Context, upload filestore.Upload) error {
	return policy.Do(ctx, func(ctx context.Context) error { return r.inner.AbortUpload(ctx, upload) })
}

func (r retryingUploads) ListUploads(ctx context.Context, prefix string) ([]filestore.Upload, error) {
	return retry.Get(ctx, policy, func(ctx context.Context) ([]filestore.Upload, error) { return r.inner.ListUploads(ctx, prefix) })
}
