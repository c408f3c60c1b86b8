package filesource

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/state"
)

// Versions returns what watches an input that is read as a whole, as the table of a lookup is.
// A version that cannot be read is offered again after Stall, since the cause may pass.
func Versions(input Input) state.Watch {
	input.Watch = true
	input = input.withDefaults()
	return func(ctx context.Context, read func(unchanged func() bool) error) error {
		// Reading the input reports what is wrong with it.
		finder := input.finder(zap.NewNop(), new(flow.StageStats))
		if err := finder.Resolve(ctx); err != nil {
			return err
		}
		w := &versionWatcher{
			finder: finder, watcher: finder.NewWatcher(), policy: classify.Policy{Settle: input.Settle, Stall: input.Stall},
		}
		return w.run(ctx, read)
	}
}

// A version says which files or tables an input has, and in which state each is.
type version map[string]string

type versionWatcher struct {
	finder  *discover.Finder
	watcher *discover.Watcher
	policy  classify.Policy

	// files and seen are what the last listing found, and changed is when that last differed from the one before.
	files   []discover.File
	seen    version
	changed time.Time
}

func (w *versionWatcher) run(ctx context.Context, read func(unchanged func() bool) error) error {
	defer w.watcher.Listen(ctx)()
	var offered version
	var retryAt time.Time
	for {
		if err := w.list(ctx); err != nil {
			return err
		}
		due := !maps.Equal(w.seen, offered) || !retryAt.IsZero() && time.Now().After(retryAt)
		if offered == nil || due && w.finished(ctx, offered) {
			offered, retryAt = w.seen, time.Time{}
			if read(func() bool { return w.list(ctx) == nil && maps.Equal(w.seen, offered) }) != nil {
				retryAt = time.Now().Add(w.policy.Stall)
			}
		}
		if slices.ContainsFunc(w.files, func(f discover.File) bool { return f.Kind == filestore.Stream }) {
			return nil // a pipe can be read only once
		}
		if !maps.Equal(w.seen, offered) {
			w.watcher.Revisit("", time.Now().Add(max(w.policy.Settle/4, 10*time.Millisecond)))
		}
		if err := w.watcher.Wait(ctx); err != nil {
			return err
		}
	}
}

func (w *versionWatcher) list(ctx context.Context) error {
	w.watcher.NextScope() // this listing covers whatever was asked for
	listing, err := w.watcher.List(ctx, discover.Scope{Complete: true}, func(filestore.Info) bool { return true })
	if err != nil {
		return err
	}
	now := version{}
	for _, f := range listing.Files {
		now[f.Path] = fmt.Sprint(f.Version())
	}
	for _, r := range w.finder.Roots {
		if r.Table == nil {
			continue
		}
		now[r.Base] = w.seen[r.Base] // an outage is no change
		if newest, err := r.Table.Load(ctx); err == nil {
			now[r.Base] = fmt.Sprint(newest)
		}
	}
	if !maps.Equal(now, w.seen) {
		w.changed = listing.Time
	}
	w.files, w.seen = listing.Files, now
	return nil
}

// finished reports whether the writers are done with all that differs from an earlier version.
func (w *versionWatcher) finished(ctx context.Context, earlier version) bool {
	quiet := time.Since(w.changed)
	// Several files do not arrive at once, and one that has gone may be about to come back.
	if (len(w.seen) != 1 || len(earlier) != 1) && quiet < w.policy.Settle {
		return false
	}
	for i := range w.files {
		f := &w.files[i]
		if w.seen[f.Path] == earlier[f.Path] || f.Root.Mutable == nil || f.Err != nil {
			continue
		}
		o := classify.Observation{Mutable: true, Size: f.Size, Quiet: quiet}
		o.Activity, _ = activityOf(w.finder, f)
		o.End.MidLine = endsMidLine(ctx, f)
		if !w.policy.Finished(&o) {
			return false
		}
	}
	return true
}

func endsMidLine(ctx context.Context, f *discover.File) bool {
	content, err := f.Root.Open(ctx, f.Info)
	if err != nil {
		return false
	}
	defer content.Close()
	last := make([]byte, 1)
	return f.Size > 0 && discover.ReadAt(content, last, f.Size-1) == nil && last[0] != '\n'
}
