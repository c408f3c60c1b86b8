package job

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
)

// The state's table statusTable has a savedTotals, and the error that ended the last run, if any.
const (
	statusTable   = "status"
	totalsKey     = "totals"
	failureKey    = "failure"
	totalsVersion = 1
)

type savedTotals struct {
	Version int `json:"version"`
	Totals
}

// A history carries a job's totals from run to run. It saves them with each checkpoint, so
// they count a record once however often the process is killed.
type history struct {
	mu sync.Mutex
	// earlier is what the runs before this one have left, and saved is as of the newest barrier.
	earlier, saved Totals
	// barrier is when that barrier passed, or else when the run began.
	barrier   time.Time
	encoded   []byte // saved, as the state has it
	hasFailed bool   // the state has a failure
	recovered bool
}

// keepHistory is called before the pipeline runs.
func (j *Job) keepHistory(ctx context.Context) error {
	h, p := &j.history, j.program
	j.OnRecovered(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.recovered = true
	})
	// The totals of a cluster's lane would be those of whichever workers have had it.
	if !j.Pipeline.Durable() || p.spec.Cluster != "" {
		return nil
	}
	earlier, failure, err := loadTotals(ctx, j.Pipeline.Store())
	h.mu.Lock()
	defer h.mu.Unlock()
	h.earlier, h.hasFailed, h.barrier = earlier, failure != "", j.started
	h.saved = earlier.plus(j.counters(), j.started)
	h.encoded = encodeTotals(earlier)
	j.Pipeline.Annotate(func(phase flow.Phase, delta checkpoint.Delta) {
		h.save(j.counters(), phase, j.started, time.Unix(0, j.Pipeline.Stats.LastBarrier.Load()), delta)
	})
	return err
}

func (h *history) save(s Snapshot, phase flow.Phase, started, barrierBegan time.Time, delta checkpoint.Delta) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.adopt(s)
	now := h.earlier.plus(s, started)
	if phase == flow.Prepared {
		h.prepared(now, barrierBegan)
	} else {
		h.published(now)
	}
	// The time of the checkpoint alone is no reason to save.
	if !bytes.Equal(encodeTotals(h.saved), h.encoded) {
		h.saved.LastCheckpoint = time.Now().UTC()
		h.encoded = encodeTotals(h.saved)
		delta.Put(statusTable, totalsKey, h.encoded)
	}
	if h.hasFailed {
		h.hasFailed = false
		delta.Delete(statusTable, failureKey)
	}
}

// adopt counts the records that an output has shown although no run has counted them: those
// that a release without totals left in open parts.
func (h *history) adopt(s Snapshot) {
	for _, c := range s.Stages {
		earlier := h.earlier.stage(c)
		if earlier == nil && c.Visible > c.Records {
			h.earlier.Stages = append(h.earlier.Stages, StageStatus{ID: c.ID, Role: c.Role, Output: new(OutputStatus)})
			earlier = h.earlier.stage(c)
		}
		if earlier != nil && earlier.Output != nil {
			earlier.Output.Committed = max(earlier.Output.Committed, earlier.Output.Visible+c.Visible-c.Records)
		}
	}
}

// prepared takes the totals of a quiet pipeline, all of which its checkpoint covers.
func (h *history) prepared(now Totals, barrierBegan time.Time) {
	for i, stage := range now.Stages {
		if input := stage.Input; input != nil {
			*input = InputStatus{NewestData: input.NewestData, Since: input.Since, ExpectEvery: input.ExpectEvery}
		}
		if output := stage.Output; output != nil {
			output.Committed, output.HiddenAfter = output.Written, h.saved.Stages[i].Output.HiddenAfter
			if output.Hidden() > 0 && output.HiddenAfter.IsZero() {
				// Receipts have whole milliseconds, and the barrier before may have passed in the same one.
				output.HiddenAfter = barrierBegan.Truncate(time.Millisecond).Add(-time.Nanosecond).UTC()
			}
		}
	}
	now.LastCheckpoint = h.saved.LastCheckpoint
	h.saved, h.barrier = now, time.Now()
}

// published takes only what a commit changes, since the pipeline has gone on to later records.
func (h *history) published(now Totals) {
	for i, stage := range h.saved.Stages {
		if output := stage.Output; output != nil {
			output.Visible = min(now.Stages[i].Output.Visible, output.Committed)
			if output.Hidden() == 0 {
				output.HiddenAfter = time.Time{}
			}
		}
	}
}

// status returns the Status of a snapshot of the job.
func (h *history) status(s Snapshot) Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	status := statusOf(s, h.earlier, h.barrier)
	for i, stage := range h.saved.Stages {
		if stage.Input != nil {
			status.Stages[i].Input.Since = stage.Input.Since
		} else if stage.Output != nil {
			status.Stages[i].Output.HiddenAfter = stage.Output.HiddenAfter
		}
	}
	status.started, status.listing = h.recovered, s.Checkpoints == 0
	return status
}

// noteFailure saves why a run has ended, for status to show. A state on a server is left
// alone, since that server may be the cause, and so is one that is damaged.
func (j *Job) noteFailure(ctx context.Context, failure error) {
	if failure != nil && j.Pipeline.Durable() && !spec.IsNATS(j.program.State) && !errors.Is(failure, checkpoint.ErrDamaged) {
		delta := checkpoint.Delta{}
		delta.Put(statusTable, failureKey, []byte(failure.Error()))
		_ = j.Pipeline.Store().Save(context.WithoutCancel(ctx), delta) // the failure is reported anyway
	}
}

func encodeTotals(totals Totals) []byte {
	encoded, _ := json.Marshal(savedTotals{totalsVersion, totals}) // its times are those of Unix nanoseconds
	return encoded
}

// loadTotals starts afresh if it cannot make sense of what is saved: figures must not stop a pipeline.
func loadTotals(ctx context.Context, store checkpoint.Store) (_ Totals, failure string, err error) {
	var saved savedTotals
	err = store.Scan(ctx, statusTable, func(key string, value []byte) error {
		if key == failureKey {
			failure = string(value)
		} else if key == totalsKey && (json.Unmarshal(value, &saved) != nil || saved.Version != totalsVersion) {
			saved = savedTotals{}
		}
		return nil
	})
	saved.Stages = slices.DeleteFunc(saved.Stages, func(s StageStatus) bool {
		return (s.Input != nil) != (s.Role == Input) || (s.Output != nil) != s.Role.Writes()
	})
	return saved.Totals, failure, err
}

// Stopped returns the status of a pipeline that is not running, as its last checkpoint left it.
// The caller adds the failed files.
func Stopped(ctx context.Context, store checkpoint.Store) (Status, error) {
	totals, failure, err := loadTotals(ctx, store)
	status := Status{Totals: totals}
	status.Stop(failure)
	return status, err
}
