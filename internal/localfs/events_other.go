//go:build !linux

package localfs

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/fsnotify/fsnotify"

	"github.com/streamer/streamer/connectors/filestore"
)

// events only reports that files have changed. These systems do not tell when a writer closes one.
type events struct {
	mu      sync.Mutex
	watcher *fsnotify.Watcher
	ended   bool
}

func (*events) activity(filestore.Info, filestore.Writer) filestore.Activity {
	return filestore.Activity{}
}
func (*events) watchDeleted(_, _ string) {}
func (*events) takeAfter(call func())    { call() }

// LostWrites implements filestore.Mutable.
func (*FS) LostWrites() []string { return nil }

// FollowLink implements filestore.Mutable. Listings find the changes to a link's target.
func (*FS) FollowLink(filestore.Info) error { return nil }

// Follow implements filestore.Mutable. A watch ends with its folder, so every listing renews it.
func (l *FS) Follow(folder string) error {
	if l.NoEvents {
		return nil
	}
	watcher, err := l.events.start()
	if watcher == nil {
		return err
	}
	folder = filepath.FromSlash(folder)
	err = watcher.Add(folder)
	if errors.Is(err, syscall.EMFILE) {
		_ = watcher.Remove(folder) // kqueue holds a descriptor for each of its files
	}
	return err
}

// Notify implements filestore.Notifier, for the folders that are followed. Call it once.
func (l *FS) Notify(ctx context.Context, changed func(path string)) error {
	e := &l.events
	watcher, err := e.start()
	if watcher == nil {
		return err
	}
	for {
		select {
		case event := <-watcher.Events:
			changed(filepath.ToSlash(event.Name))
		case <-watcher.Errors: // events were lost
			changed("")
		case <-ctx.Done():
			e.mu.Lock()
			defer e.mu.Unlock()
			e.watcher, e.ended = nil, true
			return watcher.Close()
		}
	}
}

// start returns nil once watching has ended, or has failed to start.
func (e *events) start() (*fsnotify.Watcher, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var err error
	if e.watcher == nil && !e.ended {
		e.watcher, err = fsnotify.NewWatcher()
		e.ended = err != nil
	}
	return e.watcher, err
}
