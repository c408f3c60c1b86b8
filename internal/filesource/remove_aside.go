package filesource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
	"github.com/streamer/streamer/internal/localfs"
)

// A file server cannot delete on a condition, so a writer could replace a file between its
// check and its removal. The file is therefore renamed to a hidden name, which no writer
// uses, and is checked there. That name follows from the file's committed entry, so the
// next run finds it after a crash.

func onFileServer(root *discover.Root) bool { return root.Mutable != nil && root.Remote() }

func asidePath(e *ledger.Entry) string {
	folder, name := filestore.Split(e.Key)
	return fmt.Sprintf("%s/.streamer-removing.%x.%s", folder, e.Delivery, localfs.ShortName(name))
}

// removeFromServer is removeForGood for a file on a file server.
func (m *remover) removeFromServer(ctx context.Context, r *removal) (string, error) {
	renameErr := r.Root.Remove(ctx, r.Info, asidePath(&r.entry))
	switch {
	case errors.Is(renameErr, fs.ErrPermission) && m.After.MoveTo == "":
		m.finder.Warn(option.Text("--after may not rename files here, so one that is replaced just as it is deleted would be lost"), r.Root.Typed)
		return m.removeForGood(ctx, r.Root, r.Info, r.Path)
	case errors.Is(renameErr, filestore.ErrChanged): // perhaps because an earlier try worked, and its reply was lost
	case renameErr != nil:
		return "", renameErr
	}
	to, err := m.removeAside(ctx, r.Root, &r.entry)
	if errors.Is(err, fs.ErrNotExist) {
		err = cmp.Or(renameErr, err)
	}
	return to, err
}

// removeAside removes the file at an entry's hidden name, and returns where it is now, if
// anywhere. If that file is not the one that was read, it is put back, and the error is ErrChanged.
func (m *remover) removeAside(ctx context.Context, root *discover.Root, e *ledger.Entry) (to string, err error) {
	info, err := root.Stat(ctx, asidePath(e))
	if err != nil {
		return "", err
	}
	err = filestore.ErrChanged
	if m.After.active() && m.isFullyRead(ctx, &discover.File{Info: info, Root: root}, e) {
		to, err = m.removeForGood(ctx, root, info, e.Key)
	}
	switch {
	case err == nil || errors.Is(err, filestore.ErrUnavailable):
		return to, err
	case ctx.Err() != nil:
		return "", ctx.Err()
	}
	if _, failure := atFreePath(e.Key, func(to string) error { return root.Rename(ctx, info, to) }); failure != nil {
		return "", fmt.Errorf("the file is left at %s: %w", info.Path, failure)
	}
	return "", err
}

// isFullyRead reports whether a file has no writer, and only the bytes that an entry has consumed.
func (m *remover) isFullyRead(ctx context.Context, f *discover.File, e *ledger.Entry) bool {
	if activity, _ := activityOf(m.finder, f); activity.Writer == filestore.WriterOpen || f.Size != e.Size {
		return false
	}
	if f.Delivery() == e.Delivery {
		return true
	}
	// A server that keeps its files as objects renews a file's time when it renames it.
	content, err := m.observer.content(ctx, f, e.Fingerprint.Size)
	return err == nil && !content.More && content.Fingerprint == e.Fingerprint
}

// recoverAside deals with the files that a run has left at their hidden names.
func (m *remover) recoverAside(ctx context.Context) error {
	present := func(s ledger.Summary) bool { return !s.Retired() }
	removing := func(e *ledger.Entry) bool { return e.Is(ledger.Removing) }
	for _, root := range m.finder.Roots {
		if !onFileServer(root) {
			continue
		}
		for _, e := range m.ledger.Collect(root.Base, present, removing) {
			if discover.RootOf(m.finder.Roots, e.Key) != root {
				continue
			}
			switch _, err := m.removeAside(ctx, root, &e); {
			case err == nil || fileMoved(err):
			case ctx.Err() != nil || errors.Is(err, filestore.ErrUnavailable):
				return err
			default:
				_ = m.cannotRemove(root.Name(e.Key), err) // logged
			}
		}
	}
	return nil
}
