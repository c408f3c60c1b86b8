package job

import (
	"cmp"
	"slices"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource"
)

// A Snapshot is what one job, or all jobs of a program, have done in this process.
// The summary, status, the metrics and the status page are all made from it. Its
// size depends on the program alone.
type Snapshot struct {
	Name string
	Summary
	// Stages are in the order in which records pass them.
	Stages      []StageCounts
	Checkpoints int64
	HeldBy      string
	// LastCheckpoint is zero before the first.
	LastCheckpoint time.Time
	CheckpointTook time.Duration
	// Recent are the last few files that were committed, the newest first.
	Recent []filesource.Receipt
	// Causes are the last few reasons for rejects, the newest first. See Program.Observe.
	Causes []Cause
}

// A Role is what a stage does in its pipeline.
type Role uint8

// The roles. An auxiliary stage serves another, as an output's condition does.
const (
	Auxiliary Role = iota
	Input
	Step
	Output
	Rejects
)

// StageCounts are the counters of one stage.
type StageCounts struct {
	ID   string
	Role Role
	// Kind is that of a step. Detail is a step's expression without its quoted
	// text, the name of an output, or for an input the names of all inputs.
	Kind, Detail string
	// Branch is the name of the input that it belongs to, if that has one. Into is the id of
	// the join whose other side it belongs to, or "".
	Branch, Into string
	// ExpectEvery, unless 0, is how long an input may go without new data.
	ExpectEvery time.Duration

	Records, Bytes, Files, Missed, Suspected, Rescued, Revised int64
	// Busy is the time spent on writing to an output.
	Busy time.Duration

	// The rest is zero once a job has ended.

	Backlog      int64
	BacklogSince time.Time
	// Down says that the stage cannot reach its server.
	Down bool
}

// Snapshot may be called at any time. It is exact once the job has ended.
func (j *Job) Snapshot() Snapshot {
	stats := &j.Pipeline.Stats
	s := Snapshot{
		Name: j.program.spec.Name, Summary: j.summary(), Checkpoints: stats.Checkpoints.Load(),
		LastCheckpoint: moment(stats.LastCheckpoint.Load()), CheckpointTook: time.Duration(stats.CheckpointTook.Load()),
	}
	for _, stage := range j.Pipeline.Stages() {
		s.Stages = append(s.Stages, j.countsOf(stage))
		if stage.Stats.Inspect != nil {
			s.HeldBy = cmp.Or(s.HeldBy, stage.Stats.Inspect().HeldBy)
		}
	}
	if j.Files != nil {
		s.Recent = j.Files.Recent()
	}
	return s
}

func (j *Job) countsOf(stage *flow.Stage) StageCounts {
	c, stats := j.labels[stage], &stage.Stats
	writing, _ := stats.Writing.Read()
	committing, _ := stats.Committing.Read()
	c.ID, c.Busy = stage.ID(), writing+committing
	c.Records, c.Bytes, c.Files = stats.Records.Load(), stats.Bytes.Load(), stats.Files.Load()
	c.Missed, c.Suspected, c.Rescued = stats.Missed.Load(), stats.Suspected.Load(), stats.Rescued.Load()
	c.Revised = stats.Revised.Load()
	c.Backlog, c.BacklogSince, c.Down = stats.Backlog.Load(), moment(stats.BacklogSince.Load()), stats.Down.Load()
	return c
}

// moment converts Unix nanoseconds, of which 0 means never.
func moment(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos)
}

// plus adds the snapshot of a later job of the same program.
func (s Snapshot) plus(later Snapshot) Snapshot {
	s.Summary, s.Checkpoints = s.Summary.plus(later.Summary), s.Checkpoints+later.Checkpoints
	if later.LastCheckpoint.After(s.LastCheckpoint) {
		s.LastCheckpoint, s.CheckpointTook = later.LastCheckpoint, later.CheckpointTook
	}
	s.Recent = filesource.MergeRecent(later.Recent, s.Recent)
	// All jobs of a program have the same stages.
	earlier := s.Stages
	s.Stages = slices.Clone(later.Stages)
	for i := range min(len(earlier), len(s.Stages)) {
		s.Stages[i].add(earlier[i])
	}
	return s
}

func (c *StageCounts) add(other StageCounts) {
	c.Records += other.Records
	c.Bytes += other.Bytes
	c.Files += other.Files
	c.Missed += other.Missed
	c.Suspected += other.Suspected
	c.Rescued += other.Rescued
	c.Revised += other.Revised
	c.Busy += other.Busy
	c.Backlog += other.Backlog
	c.Down = c.Down || other.Down
	if c.BacklogSince.IsZero() {
		c.BacklogSince = other.BacklogSince
	}
}

// Backlog returns the bytes that the inputs have found and not yet read.
func (s Snapshot) Backlog() (bytes int64) {
	for _, stage := range s.Stages {
		bytes += stage.Backlog
	}
	return bytes
}

// Unreachable returns the ids of the stages that cannot reach their servers.
func (s Snapshot) Unreachable() (ids []string) {
	for _, stage := range s.Stages {
		if stage.Down {
			ids = append(ids, stage.ID)
		}
	}
	return ids
}
