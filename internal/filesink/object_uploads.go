package filesink

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
)

const (
	// strayTimeout bounds the search for the uploads that earlier runs left.
	strayTimeout = 20 * time.Second
	// abortTime is the time that cleaning up is given for each unfinished upload.
	abortTime = 10 * time.Millisecond
)

// uploads sees to it that no upload stays unfinished, since a store may bill for those.
type uploads struct {
	*run
	// strays covers the aborting of earlier runs' uploads, which no new one may overlap.
	strays     sync.WaitGroup
	stopStrays func()

	mu         sync.Mutex
	unfinished map[string]string // ids by path; empty until the store has answered
}

func newUploads(r *run) *uploads {
	return &uploads{run: r, stopStrays: func() {}, unfinished: map[string]string{}}
}

func (u *uploads) begin(ctx context.Context, path, token string) (filestore.Upload, error) {
	u.strays.Wait()
	u.note(path, "")
	id, err := u.store.beginUpload(ctx, path, withToken(token))
	u.note(path, id)
	return filestore.Upload{Path: path, ID: id}, err
}

func (u *uploads) note(path, id string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.unfinished[path] = id
}

// forget is for an upload that has been completed or aborted, or that a later run will complete.
func (u *uploads) forget(path string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.unfinished, path)
}

// abortStrays aborts, in the background, the uploads to chosen paths that start with
// prefix. A run calls it at most once.
func (u *uploads) abortStrays(ctx context.Context, prefix string, chosen func(path string) bool) {
	if u.writer.Uploads == nil {
		return
	}
	ctx, u.stopStrays = context.WithTimeout(context.WithoutCancel(ctx), strayTimeout)
	u.strays.Go(func() {
		u.warn(u.store.quick().abortUploads(ctx, prefix, func(upload filestore.Upload) bool { return chosen(upload.Path) }))
	})
}

// abortUnfinished ends the run's uploads, and returns the context that bounded that.
func (u *uploads) abortUnfinished() (context.Context, context.CancelFunc) {
	ctx, cancel := u.store.cleanupContext(context.Background(), time.Duration(len(u.unfinished))*abortTime)
	context.AfterFunc(ctx, u.stopStrays)
	store := u.store.quick()
	u.warn(forEach(ctx, parallelRequests, slices.Collect(maps.Keys(u.unfinished)), func(ctx context.Context, path string) error {
		if id := u.unfinished[path]; id != "" {
			return store.abortUpload(ctx, filestore.Upload{Path: path, ID: id})
		}
		return store.abortUploads(ctx, path, func(upload filestore.Upload) bool { return upload.Path == path })
	}))
	u.strays.Wait()
	return ctx, cancel
}

func (u *uploads) warn(err error) {
	if err != nil {
		u.stage.Log().Warn("unfinished uploads may be left; a lifecycle rule can abort them", zap.String("cause", err.Error()))
	}
}
