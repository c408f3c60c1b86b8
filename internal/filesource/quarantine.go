package filesource

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// hiddenPath returns where a file stays in quarantine, unless it can be renamed to its destination.
func hiddenPath(path string, id uint64) string {
	const maxName = 128 // leaves room for the prefixes within a file system's limit
	folder, name := filestore.Split(path)
	return fmt.Sprintf("%s/.streamer-removed.%x.%s", folder, id, name[:min(len(name), maxName)])
}

// quarantine takes a file out of the input in such a way that no write to it is lost,
// and returns its new path.
func (m *remover) quarantine(root *discover.Root, file filestore.Info) (string, error) {
	rename := func(to string) error { return root.Mutable.Rename(file, to) }
	if destination := m.destination(root, file.Path); destination != "" {
		if path, err := atFreePath(destination, rename); !errors.Is(err, errors.ErrUnsupported) {
			return path, err
		}
	}
	path := hiddenPath(file.Path, file.ID)
	return path, rename(path)
}

// retireQuarantined frees an entry's path. The entry keeps its ID, by which it is found
// again if the file is put back. Its Version must be the file's ContentVersion.
func (m *remover) retireQuarantined(e ledger.Entry) {
	m.ledger.Retire(e)
	if soon := time.Now().Add(m.reviewInterval()); m.nextReview.After(soon) {
		m.nextReview = soon
	}
}

func (m *remover) reviewInterval() time.Duration { return m.Stall / 30 }

// reviewQuarantine puts back the files in quarantine that have been written to, and
// removes for good those whose time is over.
func (m *remover) reviewQuarantine(ctx context.Context, now time.Time) {
	if now.Before(m.nextReview) {
		return
	}
	entries := m.ledger.Collect("", ledger.Summary.Retired, (*ledger.Entry).Quarantined)
	m.nextReview = now.Add(m.reviewInterval())
	if len(entries) == 0 {
		m.nextReview = now.Add(m.policy.QuarantineTime())
	}
	for _, e := range entries {
		root := discover.RootOf(m.finder.Roots, e.Path())
		if root == nil || root.Mutable == nil {
			continue
		}
		file, err := root.Stat(ctx, e.MovedTo)
		there := err == nil && file.ID == e.ID
		switch {
		case there && discover.ContentVersion(file) != e.Version:
			m.putBack(root, file, e.Path())
		case now.Sub(time.UnixMilli(e.Gone)) >= m.policy.QuarantineTime() && e.Status == ledger.Done:
			m.endQuarantine(ctx, root, e, file, there)
		}
	}
}

// putBack returns a file to the input, where the next listing finds it and reads its rest.
func (m *remover) putBack(root *discover.Root, file filestore.Info, path string) {
	restored, err := atFreePath(path, func(to string) error { return root.Mutable.Rename(file, to) })
	if err != nil {
		m.finder.Warn("a removed file has been written to, and cannot be put back", file.Path, zap.Error(err))
		return
	}
	m.log.Warn("a removed file has been written to, so it is put back and read on", zap.String("path", root.Name(restored)))
	m.watcher.Changed(restored)
}

func (m *remover) endQuarantine(ctx context.Context, root *discover.Root, e ledger.Entry, file filestore.Info, there bool) {
	if e.MovedTo == hiddenPath(e.Path(), e.ID) {
		if !m.After.active() { // the user no longer wants files removed
			return
		}
		e.MovedTo = ""
		if there {
			to, err := m.removeForGood(ctx, root, file, e.Path())
			if err != nil {
				_ = m.cannotRemove(file.Path, err) // logged, and tried again at the next review
				return
			}
			e.MovedTo = to
		}
	}
	e.ID = 0
	m.ledger.Put(e)
}
