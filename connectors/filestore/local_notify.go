package filestore

import (
	"context"
	"errors"
	"path/filepath"
	"syscall"

	"github.com/fsnotify/fsnotify"
)

// Follow implements Living. A watch ends with its folder, so it is renewed at
// every listing.
func (l *Local) Follow(folder string) error {
	watcher, err := l.watch()
	if watcher == nil {
		return err
	}
	folder = filepath.FromSlash(folder)
	if err = watcher.Add(folder); errors.Is(err, syscall.EMFILE) {
		_ = watcher.Remove(folder) // kqueue holds a descriptor for each of its files
	}
	return err
}

// Notify implements Notifier, for the folders that are followed. Call it once.
func (l *Local) Notify(ctx context.Context, changed func(path string)) error {
	watcher, err := l.watch()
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
			l.mu.Lock()
			defer l.mu.Unlock()
			l.watcher, l.closed = nil, true
			return watcher.Close()
		}
	}
}

// watch returns nil once watching has ended, or has failed to start.
func (l *Local) watch() (*fsnotify.Watcher, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	if l.watcher == nil && !l.closed {
		l.watcher, err = fsnotify.NewWatcher()
		l.closed = err != nil
	}
	return l.watcher, err
}
