package flow

import "sync/atomic"

// Stats counts what a pipeline has done in this run. It may be read at any time.
type Stats struct {
	Rejected, FailedFiles atomic.Int64
	Checkpoints           atomic.Int64
	// LastCheckpoint is when the newest checkpoint was committed, in Unix
	// nanoseconds, and CheckpointTook is how many nanoseconds it took.
	LastCheckpoint, CheckpointTook atomic.Int64
}

// StageStats counts what a stage has done in this run. The stage keeps it up to
// date, except for Busy.
type StageStats struct {
	// Records and Bytes count what the stage has read, passed on or written.
	Records, Bytes atomic.Int64
	// Files counts the files that it has read or written, and Skipped those that
	// a source left alone because they were still being delivered.
	Files, Skipped atomic.Int64
	// Missed counts the messages that a source's server removed before they were read.
	Missed atomic.Int64
	// Suspected counts the losses and repeats that a file source suspects and cannot
	// prevent. Each is in the rejects too.
	Suspected atomic.Int64
	// Rescued counts the values that an output kept in _rescued, since they fit no column.
	Rescued atomic.Int64
	// Revised counts the results that a step has written again or deleted, because of late records.
	Revised atomic.Int64
	// Backlog is the number of bytes that a source has found and not yet read.
	// BacklogSince is when it found the oldest, in Unix nanoseconds, or 0.
	Backlog, BacklogSince atomic.Int64
	// Spilled is the bytes that the stage has in files, because they outgrew memory.
	Spilled atomic.Int64
	// Busy is the nanoseconds that a sink has spent writing and committing.
	Busy atomic.Int64
	// Down is set while the stage cannot reach its server.
	Down atomic.Bool
}
