package filesource

import (
	"context"
	"errors"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// lookAgain is the pause before a file that was not as described is looked at anew.
const lookAgain = time.Second

var errAbsent = errors.New("the file was listed, and this worker does not find it: every worker needs the input at the same path")

// A Share is the files that one run reads, of an input that a Lookout watches. The
// run lists nothing and waits for nothing: it says in Again what it has left.
type Share struct {
	Files []Handed
	// Final takes the files as finished, as an atomic run does.
	Final bool
	// Refusal, if set, fails the files unread.
	Refusal error
	// Again is set by the run: the paths that want another look, even if they do not
	// change, and after how long. A path that has gone and is not among them is forgotten.
	Again map[string]time.Duration
}

// A Handed file is described as a Lookout last saw it. If it had gone, Version is 0.
type Handed struct {
	Path    string
	Version uint64
	Size    int64
	// Quiet is how long it had been unchanged.
	Quiet time.Duration
	// Overdue says that an earlier run left it for later, at least a settling time ago.
	Overdue bool
	// Tag and Modified spare a request for an object.
	Tag      string
	Modified time.Time
}

// readShare runs the only round of a Share.
func (s *source) readShare(ctx context.Context, r jobReader) error {
	s.Share.Again, s.handed = map[string]time.Duration{}, map[string]Handed{}
	s.finder.Known = map[string]filestore.Info{}
	paths := append([]string{}, s.redos...)
	for _, f := range s.Share.Files {
		paths, s.handed[f.Path] = append(paths, f.Path), f
		// What the ledger knows may be newer than the description, and After may have removed the file.
		if _, known := s.ledger.Get(f.Path); !known && f.Tag != "" && !s.After.active() {
			s.finder.Known[f.Path] = filestore.Info{Path: f.Path, Size: f.Size, Modified: f.Modified, Tag: f.Tag}
		}
	}
	s.ledger.NewListing() // so that no file is vouched for that is not looked at
	_, err := s.round(ctx, r, paths)
	return err
}

// compareShare deals with the files that are not as they were described, and returns
// the jobs that fail those for which there is no later look.
func (s *source) compareShare(found *discover.Listing) (absentees []job) {
	if s.Share == nil {
		return nil
	}
	for i := range found.Files {
		if f := &found.Files[i]; f.Version() != s.handed[f.Path].Version {
			s.Share.Again[f.Path] = lookAgain
		}
	}
	for _, path := range found.Absent {
		if s.handed[path].Version == 0 {
			continue
		}
		s.Share.Again[path] = lookAgain
		if e, known := s.ledger.Get(path); s.Share.Final && (!known || e.Status.Unfinished()) {
			absentees = append(absentees, job{File: &discover.File{Info: filestore.Info{Path: path}, Root: discover.RootOf(s.finder.Roots, path)}, entry: &e, refusal: errAbsent})
		}
	}
	return absentees
}

// unseen reports whether a sweep may deal with an entry. In a Share those are the
// retired ones, and those of paths that are known to be empty.
func (s *source) unseen(g ledger.Summary) bool {
	if s.Share == nil {
		return !g.Seen
	}
	f, handed := s.handed[g.Key]
	return ledger.PathOf(g.Key) != g.Key || handed && f.Version == 0 && !g.Seen
}

// endShare fills in Again, once all is committed.
func (s *source) endShare() {
	again := s.Share.Again
	for path, f := range s.handed {
		switch e, known := s.ledger.Get(path); {
		case f.Version != 0 && !known && s.After.active():
			again[path] = 0 // it was removed, and its twin may have come since
		case !known:
		case e.Is(ledger.Archived):
			again[path] = archiveRetry
		case e.Status.Unfinished():
			again[path] = max(s.Settle, lookAgain)
		case f.Version == 0:
			again[path] = max(s.KeepReceipts, lookAgain)
		}
	}
	for path, w := range s.waits {
		if again[path] = lookAgain; !w.due.IsZero() {
			again[path] = time.Until(w.due)
		}
	}
}
