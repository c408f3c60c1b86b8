package filesource

import (
	"errors"
	"slices"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// lookAgain is the pause before a file that was not as described is looked at anew.
const lookAgain = time.Second

var errAbsent = errors.New("the file was listed, and this process does not find it: every process needs the input at the same path")

// An Assignment is the files that one run reads, of an input that an Assigner watches. The
// run lists nothing and waits for nothing: it says in Again what it has left.
type Assignment struct {
	Files []AssignedFile
	// Final takes the files as finished, as an atomic run does.
	Final bool
	// Refusal, if set, fails the files unread.
	Refusal error
	// Again is set by the run: the paths that want another look, even if they do not
	// change, and after how long. A path that has gone and is not among them is forgotten.
	Again map[string]time.Duration

	byPath map[string]AssignedFile
}

// An AssignedFile is described as an Assigner last saw it. If it had gone, Version is 0.
type AssignedFile struct {
	Path    string
	Version uint64
	Size    int64
	// Quiet is how long it had been unchanged.
	Quiet time.Duration
	// Overdue says that an earlier run left it for later, at least a settling time ago.
	Overdue bool
	// Activity is what the change events on the Assigner's machine say about its writers.
	Activity filestore.Activity
	// Tag and Modified save a request for an object.
	Tag      string
	Modified time.Time
}

// assignedScope returns the paths that the only round of an Assignment looks at.
func (s *source) assignedScope() discover.Scope {
	s.Assignment.Again, s.Assignment.byPath = map[string]time.Duration{}, map[string]AssignedFile{}
	s.finder.Known = map[string]filestore.Info{}
	paths := slices.Clone(s.redos)
	for _, f := range s.Assignment.Files {
		paths, s.Assignment.byPath[f.Path] = append(paths, f.Path), f
		// What the ledger knows may be newer than the description, and After may have removed the file.
		if _, known := s.ledger.Get(f.Path); !known && f.Tag != "" && !s.After.active() {
			s.finder.Known[f.Path] = filestore.Info{Path: f.Path, Size: f.Size, Modified: f.Modified, Tag: f.Tag}
		}
	}
	return discover.Scope{Paths: paths}
}

// trackAssigned takes the times of an assigned file from the one that has watched it.
func (r *round) trackAssigned(f *discover.File, t *trackedFile) {
	if r.Assignment == nil || f.Outside {
		return
	}
	assigned, ok := r.Assignment.byPath[f.Path]
	if !ok {
		return
	}
	t.changed = r.listing.Time
	if assigned.Version == t.Version {
		t.changed = t.changed.Add(-assigned.Quiet)
	}
	if assigned.Overdue {
		t.since = r.listing.Time.Add(-r.Settle)
	}
}

// withAssignedActivity adds what the events of an assigned file say, since this run has none.
func (s *source) withAssignedActivity(f *discover.File, own filestore.Activity) filestore.Activity {
	if s.Assignment == nil || s.Assignment.byPath[f.Path].Version != f.Version() {
		return own
	}
	activity := s.Assignment.byPath[f.Path].Activity
	if own.Certain {
		activity.Writer, activity.Certain = own.Writer, true
	}
	return activity
}

// compareAssignment asks for another look at the files that are not as they were
// described. It fails the missing ones for which there is no later look.
func (r *round) compareAssignment() {
	assignment := r.Assignment
	if assignment == nil {
		return
	}
	for i := range r.listing.Files {
		if f := &r.listing.Files[i]; !f.Outside && f.Version() != assignment.byPath[f.Path].Version {
			assignment.Again[f.Path] = lookAgain
		}
	}
	for _, path := range r.listing.Absent {
		if assignment.byPath[path].Version == 0 {
			continue
		}
		assignment.Again[path] = lookAgain
		if e, known := r.ledger.Get(path); assignment.Final && (!known || e.Status.Unfinished()) {
			missing := &discover.File{Info: filestore.Info{Path: path}, Root: discover.RootOf(r.finder.Roots, path)}
			r.jobs = append(r.jobs, job{File: missing, entry: &e, refusal: errAbsent})
		}
	}
}

// unseen reports whether a sweep may deal with an entry. In an Assignment those are the
// retired ones, and those of paths that are known to be empty.
func (r *round) unseen(s ledger.Summary) bool {
	if r.Assignment == nil {
		return !s.Seen
	}
	f, assigned := r.Assignment.byPath[s.Key]
	return s.Retired() || assigned && f.Version == 0 && !s.Seen
}

// endAssignment fills in Again, once everything is committed.
func (s *source) endAssignment() {
	again := s.Assignment.Again
	for path, f := range s.Assignment.byPath {
		switch e, known := s.ledger.Get(path); {
		case f.Version != 0 && !known && s.After.active():
			again[path] = 0 // it was removed, and a file with the same version may have come since
		case !known && slices.ContainsFunc(s.ledger.EntriesAt(path), func(e ledger.Entry) bool { return e.Quarantined() }):
			again[path] = s.Stall
		case !known:
		case e.Is(ledger.Inaccessible):
			again[path] = maxAccessRetry
		case e.Status.Unfinished():
			again[path] = max(s.Settle, lookAgain)
		case f.Version == 0:
			again[path] = max(s.KeepReceipts, lookAgain)
		}
	}
	for path, t := range s.waiting.files {
		pause := lookAgain
		if !t.due.IsZero() {
			pause = time.Until(t.due)
		}
		if t.Outside { // it is found through its original
			path = discover.Original(path)
		}
		again[path] = pause
	}
}
