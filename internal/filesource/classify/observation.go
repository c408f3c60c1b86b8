// Package classify decides what to do with an input file, from its ledger entry and
// from what has been observed of it. Its functions are pure: they read no file and no
// clock. Where a decision needs a fact that is costly to observe, they ask for it.
package classify

import (
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// A Policy is the settings that the decisions depend on.
type Policy struct {
	Mode Mode
	// Settle is how long a closed file must be quiet to count as finished.
	Settle time.Duration
	// Stall is the longest pause that a writer is assumed to make. It is at least Settle.
	Stall    time.Duration
	OnChange OnChange
	// RemovalDelay is how long a file must be quiet before it is removed.
	RemovalDelay time.Duration
}

// A Mode says what a run can do about a file that may be unfinished.
type Mode uint8

const (
	// Watching runs wait for the file.
	Watching Mode = iota
	// Resumable runs do not wait, but can leave the file to the next run.
	Resumable
	// OneShot runs have no next run, so they take every file as it is.
	OneShot
)

// OnChange says what to do with a file that is rewritten with other bytes.
type OnChange uint8

// A rewritten file is read as a new one, left unread, or rejected.
const (
	Reread OnChange = iota
	IgnoreChange
	FailOnChange
)

// An Observation is what is known of one version of a file.
type Observation struct {
	Version, ID uint64
	Size        int64
	Layout      Layout
	// Mutable says that the file's store lets it be written in place.
	Mutable bool
	// Ready says that its --ready marker exists.
	Ready bool
	// Outside says that it is read only as the rotation of an input file.
	Outside bool
	// ScratchName says that it is named like the temporary file of sed -i, and
	// RotationName that it is named like a rotated copy.
	ScratchName, RotationName bool
	// CheckedOnRead says that reading the file will look for its writer anyway.
	CheckedOnRead bool

	// Quiet is how long the file has been unchanged.
	Quiet time.Duration
	// Waited is how long it has been left for later without any of it being read.
	Waited time.Duration
	// SinceCommit is how long ago a checkpoint last read from it.
	SinceCommit time.Duration
	// WritingTime is the time from its creation to its last write, or 0 if unknown.
	WritingTime time.Duration
	// Shrank says that it was seen shorter than its entry says, while it waited.
	Shrank bool
	// FirstSession is the value of Activity.Sessions when the file was last rewritten, or 0.
	FirstSession int
	// SizeAtHole is the size that it had when its last reading stopped at a hole, or 0.
	SizeAtHole int64
	// End is where the last reading of this version stopped.
	End End

	// Observed says which of the fields below are filled in.
	Observed Facts
	Activity filestore.Activity
	// Head is the file's first frame.HeadSize bytes.
	Head []byte
	// SameTail says that the last consumed bytes are still in their place.
	SameTail bool
	// Content covers as many of the file's first bytes as its entry has consumed.
	Content Content
	// Decompresses says that a compressed file can be read to its end.
	Decompresses bool
	// Accessible says that a file that was archived or denied can be read now.
	Accessible bool
	// Originals are the entries that it may be a rotated copy of, the longest first.
	Originals []Original
	// OriginalIsNew says that the file that its name derives from exists, and has no entry yet.
	OriginalIsNew bool
}

// A Layout says whether a file can be read before it is finished.
type Layout uint8

const (
	// Text is read record by record, as it grows.
	Text Layout = iota
	// Compressed text, or an archive, is read once the file is finished.
	Compressed
	// Whole files, such as Parquet, are read once they are finished, and cannot be appended to.
	Whole
)

// Facts is a set of the facts that are observed only on request.
type Facts uint8

// Each fact is named for the field of Observation that holds it.
const (
	Activity Facts = 1 << iota
	Head
	SameTail
	ContentFact
	Decompresses
	Accessible
	Originals
)

func (o *Observation) lacks(fact Facts) bool { return o.Observed&fact == 0 }

// Content describes some of a file's first bytes.
type Content struct {
	frame.Fingerprint
	// More says that the file goes on after them.
	More bool
	// Packed says that they are not the bytes that are stored.
	Packed bool
}

// An Original is an entry that a file may be a rotated copy of.
type Original struct {
	ledger.Entry
	// Compared says that the fields below are filled in.
	Compared bool
	// Vacated says that the entry's own file has gone, or has lost the consumed bytes.
	Vacated bool
	// ReadAfterCopy says that the entry's file may have been read between the making of
	// the copy and its own truncation.
	ReadAfterCopy bool
	// Content covers as many of the copy's first bytes as the entry has consumed.
	Content Content
}

// An End describes the place at which reading a text file has to stop.
type End struct {
	// MidLine says that the file does not end with a line end.
	MidLine bool
	// Malformed says that its last record would be rejected as it stands.
	Malformed bool
	// Hole says that a run of NUL bytes comes next. LeadingHole says that this run is at
	// the very start of the file, and that data follows it.
	Hole, LeadingHole bool
	// ShortHole says that the run is shorter than a disk block. That is more often binary
	// data than a range that is missing.
	ShortHole bool
	// FreshHole says that a write may have been filling the run while it was read. A write sets
	// the file's times only when it begins, so the run can be filled without a new version.
	FreshHole bool
}
