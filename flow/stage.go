package flow

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
)

// A Stage is a named source, operator or sink: its table in the checkpoint,
// its hooks into the run, and its statistics.
type Stage struct {
	Stats StageStats

	pipeline *Pipeline
	id       string
	stateID  string
	identity *Identity // nil if the id alone ties it to its state
	place    int       // among the stages of its identity's kind, from 1
	upstream []*Stage
	commit   committer // nil unless it is a sink
	// held is its state in memory, and pinned the part of it that cannot go to disk.
	held, pinned atomic.Int64
}

// Stage adds a stage. Its id ties it to its saved state, so it must be the same
// in every run. Stages that ask for the same id get id, id#2, id#3 and so on, in
// the order of the calls; StageFor does not depend on that order.
func (p *Pipeline) Stage(id string) *Stage {
	p.stageIDs[id]++
	id = numbered(id, p.stageIDs[id])
	stage := &Stage{pipeline: p, id: id, stateID: id}
	p.stages = append(p.stages, stage)
	return stage
}

func numbered(id string, n int) string {
	if n == 1 {
		return id
	}
	return fmt.Sprintf("%s#%d", id, n)
}

// ID returns the stage's unique id, by which logs and errors name it.
func (s *Stage) ID() string { return s.id }

// StateID returns the id that the stage's state is saved under. It differs from ID
// only for a stage from StageFor, and stays the same for as long as that state does.
func (s *Stage) StateID() string { return s.stateID }

// Pipeline returns the pipeline that the stage belongs to.
func (s *Stage) Pipeline() *Pipeline { return s.pipeline }

// Log returns the pipeline's logger, marked with the stage's id.
func (s *Stage) Log() *zap.Logger { return s.pipeline.options.Log.With(zap.String("stage", s.id)) }

// OnOpen has f called when Run starts, before any pending commit is finished.
func (s *Stage) OnOpen(f func(context.Context) error) {
	s.pipeline.onOpen = append(s.pipeline.onOpen, f)
}

// OnRecovered has f called once no commit is pending, before anything is read.
func (s *Stage) OnRecovered(f func(context.Context) error) {
	s.pipeline.onRecovered = append(s.pipeline.onRecovered, f)
}

// OnClose has f called when Run ends. Call it before Run or from another hook.
func (s *Stage) OnClose(f func() error) { s.pipeline.onClose = append(s.pipeline.onClose, f) }

// Table returns the name of the stage's table in the store.
func (s *Stage) Table() string { return stageTable(s.stateID) }

func stageTable(stateID string) string { return "stage/" + stateID }

// Get returns a saved value, or nil.
func (s *Stage) Get(ctx context.Context, key string) ([]byte, error) {
	return s.pipeline.store.Get(ctx, s.Table(), key)
}

// Scan visits the saved state in key order. value is valid only during the call.
func (s *Stage) Scan(ctx context.Context, visit func(key string, value []byte) error) error {
	return s.pipeline.store.Scan(ctx, s.Table(), visit)
}

// Put adds a value, which it keeps, to the next save.
//
// A step may call Put, Delete and Clear only while it handles a barrier: the
// change is then part of that checkpoint, as it is when made in a Flush. Made in
// a Commit, it is saved with the fact that the commit is done; in OnOpen or
// OnRecovered, before the next phase starts.
func (s *Stage) Put(key string, value []byte) {
	s.pipeline.change(func(delta checkpoint.Delta) { delta.Put(s.Table(), key, value) })
}

// Delete removes a key with the next save.
func (s *Stage) Delete(key string) {
	s.pipeline.change(func(delta checkpoint.Delta) { delta.Delete(s.Table(), key) })
}

// Clear removes all of the stage's state with the next save.
func (s *Stage) Clear() {
	s.pipeline.change(func(delta checkpoint.Delta) { delta.Clear(s.Table()) })
}

// CheckpointBy asks for a barrier no later than deadline. Any barrier cancels
// the request, so a stage that still waits for something asks again. Past the
// deadline the sources wait for the barrier, which is how a sink bounds its
// spool. An atomic pipeline ignores the request.
func (s *Stage) CheckpointBy(deadline time.Time) { s.pipeline.schedule.dueBy(deadline) }

// UseEventTime makes a source that has caught up wait for the others, so that
// even a busy pipeline has barriers that are CaughtUp. Call it before Run.
func (s *Stage) UseEventTime() { s.pipeline.schedule.eventTime = true }
