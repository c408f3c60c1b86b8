package flow

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// Stats counts what a pipeline has done in this run. It may be read at any time.
type Stats struct {
	Rejected, FailedFiles atomic.Int64
	Checkpoints           atomic.Int64
	// LastCheckpoint is when the newest checkpoint was committed, in Unix
	// nanoseconds, and CheckpointTook is how many nanoseconds it took.
	LastCheckpoint, CheckpointTook atomic.Int64
	// Paused is how many nanoseconds the longest barrier has held the sources.
	Paused atomic.Int64
	// LastBarrier is when the newest barrier left the sources, in Unix nanoseconds.
	LastBarrier atomic.Int64
	// Saving times the saves to the store.
	Saving Stopwatch
}

// StageStats counts what a stage has done in this run. The stage keeps it up to
// date, except for Committed and the stopwatches. Times are in Unix nanoseconds, or 0.
type StageStats struct {
	// Records and Bytes count what the stage has read, passed on or written.
	Records, Bytes atomic.Int64
	// Committed counts those of the Records that a saved checkpoint covers.
	Committed atomic.Int64
	// Visible counts the records that a sink has shown to its readers, also those
	// that an earlier run had committed.
	Visible atomic.Int64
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
	// Spilled is the number of bytes that a step has in files, because they outgrew its memory.
	Spilled atomic.Int64
	// Watermark is the event time up to which a step has written its results.
	Watermark atomic.Int64
	// Backlog is the number of bytes that a source has found and not yet read.
	// BacklogSince is when it found the oldest.
	Backlog, BacklogSince atomic.Int64
	// NewestData is when a source last got new data.
	NewestData atomic.Int64
	// Writing and Committing time a sink's calls. The two may overlap.
	Writing, Committing Stopwatch
	// Down is set while the stage cannot reach its server.
	Down atomic.Bool
	// Refused, unless nil, is why a server that answers has the stage wait, as when it is full.
	Refused atomic.Pointer[error]
	// Inspect describes the files of a source, and may be called at any time. It is
	// set while the pipeline is built, and is nil for any other stage.
	Inspect func() FileStats

	// finishedBytes are the Bytes of the checkpoints that the sinks have finished.
	finishedBytes atomic.Int64
	// These are when a source first emitted: since the last barrier, and for the checkpoint under way.
	emittedSince, committingSince atomic.Int64
}

// FileStats describes a source's files as they are now, whichever run came upon them.
type FileStats struct {
	// Missing are the input's paths that do not exist or cannot be listed.
	Missing []Fault
	// Failed counts the files that have failed, and have not since been read, replaced or
	// removed. Failures are the first few of them.
	Failed   int64
	Failures []Fault
	// Waiting counts the files that wait for their writer or their marker.
	Waiting int64
	// HeldBy is the waiting file that holds event time back, or "".
	HeldBy string
}

// A Fault is what is wrong with a path.
type Fault struct{ Path, Cause string }

// InFlight returns the bytes that a source has read and whose checkpoint the sinks have
// yet to finish, and when it read the first of them.
func (s *StageStats) InFlight() (bytes, since int64) {
	finished := s.finishedBytes.Load()
	return s.Bytes.Load() - finished, cmp.Or(s.committingSince.Load(), s.emittedSince.Load())
}

// A tally is what a stage had counted when a barrier passed.
type tally struct {
	stats          *StageStats
	records, bytes int64
}

// tallyStages must be called while the pipeline is quiet.
func (p *Pipeline) tallyStages() []tally {
	tallies := make([]tally, len(p.stages))
	for i, stage := range p.stages {
		s := &stage.Stats
		tallies[i] = tally{s, s.Records.Load(), s.Bytes.Load()}
		s.committingSince.Store(s.emittedSince.Load())
		s.emittedSince.Store(0)
	}
	return tallies
}

func (t tally) saved() { t.stats.Committed.Store(t.records) }

func (t tally) finished() {
	t.stats.finishedBytes.Store(t.bytes)
	t.stats.committingSince.Store(0)
}

// A Stopwatch times calls that are made one after another. It counts a call while that
// lasts, so that one which never returns shows too.
type Stopwatch struct {
	mu      sync.Mutex
	ended   time.Duration
	started time.Time // zero between calls
}

// Read returns the time that all calls have taken, and the part of that which is the current call's.
func (w *Stopwatch) Read() (total, current time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.started.IsZero() {
		current = time.Since(w.started)
	}
	return w.ended + current, current
}

func (w *Stopwatch) time(call func() error) error {
	w.mu.Lock()
	w.started = time.Now()
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.ended, w.started = w.ended+time.Since(w.started), time.Time{}
	}()
	return call()
}
