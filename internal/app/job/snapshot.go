package job

import (
	"cmp"
	"slices"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource"
)

// A Snapshot is what one job, or all jobs of a program, have done in this process.
// The summary and the Status are made from it. Its size depends on the program alone.
type Snapshot struct {
	Name string
	Summary
	// Stages are in the order in which they were built.
	Stages      []StageCounts
	Checkpoints int64
	// LastCheckpoint is zero before the first.
	LastCheckpoint time.Time
	CheckpointTook time.Duration
	// Saving is how long the save to the state that is under way has lasted.
	Saving time.Duration
	// Recent are the last few files that were committed, the newest first.
	Recent []filesource.Receipt
	// Causes are the last few kinds of rejects, the newest first.
	Causes []Cause
}

// A Role is what a stage does in its pipeline.
type Role string

// The roles. An auxiliary stage serves another, as an output's condition does.
const (
	Auxiliary Role = ""
	Input     Role = "input"
	Step      Role = "step"
	Output    Role = "output"
	Rejects   Role = "rejects"
)

// Writes reports whether a stage with the role is a sink.
func (r Role) Writes() bool { return r == Output || r == Rejects }

// StageCounts are the counters of one stage.
type StageCounts struct {
	ID   string
	Role Role
	// Kind is that of a step. Detail is a step's options without their quoted
	// text, the name of an output, or the paths of an input.
	Kind, Detail string
	// Branch is the name of the input that it belongs to, if that has one. Into is the id of
	// the join whose other side it belongs to, or "".
	Branch, Into string
	// ExpectEvery, unless 0, is how long an input may go without new data.
	ExpectEvery time.Duration

	Records, Committed, Visible, Bytes, Files, Missed, Suspected, Rescued, Revised int64
	// Busy is the time spent on writing to an output.
	Busy                  time.Duration
	NewestData, Watermark time.Time
	// FileStats is zero unless the stage reads files.
	FileStats flow.FileStats

	StageLoad
}

// A StageLoad is what a stage holds or waits for at the moment. It is zero once a job has ended.
type StageLoad struct {
	// Unread are the bytes that an input has found and not read. Backlog also has those
	// whose checkpoint the outputs have yet to finish.
	Unread, Backlog int64
	BacklogSince    time.Time
	// Uncommitted counts the records that no checkpoint covers yet.
	Uncommitted int64
	// Memory and Spilled are the bytes of a step's state, in memory and in files.
	Memory, Spilled int64
	// Writing and Committing are how long an output's current calls have lasted.
	Writing, Committing time.Duration
	// Down says that the stage cannot reach its server. Refused, unless nil, is why that has it wait.
	Down    bool
	Refused error
}

// Snapshot may be called at any time. It is exact once the job has ended.
func (j *Job) Snapshot() Snapshot {
	s := j.counters()
	for i := range s.Stages {
		if inspect := j.Pipeline.Stages()[i].Stats.Inspect; inspect != nil {
			s.Stages[i].FileStats = inspect()
		}
	}
	if j.Files != nil {
		s.Recent = j.Files.Recent()
	}
	return s
}

// counters returns the part of the snapshot for which no source has to be asked.
func (j *Job) counters() Snapshot {
	stats := &j.Pipeline.Stats
	s := Snapshot{
		Name: j.program.spec.Name, Summary: j.summary(), Checkpoints: stats.Checkpoints.Load(), Causes: j.causes.list(),
		LastCheckpoint: moment(stats.LastCheckpoint.Load()), CheckpointTook: time.Duration(stats.CheckpointTook.Load()),
	}
	_, s.Saving = stats.Saving.Read()
	for _, stage := range j.Pipeline.Stages() {
		s.Stages = append(s.Stages, j.countsOf(stage))
	}
	return s
}

func (j *Job) countsOf(stage *flow.Stage) StageCounts {
	c, stats := j.labels[stage], &stage.Stats
	c.ID = stage.ID()
	// These three grow in the opposite order, so none is read as being ahead of the one before it.
	c.Visible = stats.Visible.Load()
	c.Committed = stats.Committed.Load()
	c.Records = stats.Records.Load()
	c.Uncommitted, c.Bytes, c.Files = c.Records-c.Committed, stats.Bytes.Load(), stats.Files.Load()
	c.Missed, c.Suspected, c.Rescued, c.Revised = stats.Missed.Load(), stats.Suspected.Load(), stats.Rescued.Load(), stats.Revised.Load()
	c.NewestData, c.Watermark = moment(stats.NewestData.Load()), moment(stats.Watermark.Load())
	c.Memory, c.Spilled, c.Down = stage.Held(), stats.Spilled.Load(), stats.Down.Load()
	if cause := stats.Refused.Load(); cause != nil {
		c.Refused = *cause
	}
	var writing, committing time.Duration
	writing, c.Writing = stats.Writing.Read()
	committing, c.Committing = stats.Committing.Read()
	c.Busy = writing + committing

	c.Unread, c.BacklogSince = max(0, stats.Backlog.Load()), moment(stats.BacklogSince.Load())
	c.Backlog = c.Unread
	// A run that commits only at its end would count all that it has read.
	if bytes, since := stats.InFlight(); c.Role == Input && bytes > 0 && !j.program.atomic() {
		c.Backlog, c.BacklogSince = c.Backlog+bytes, earliest(c.BacklogSince, moment(since))
	}
	return c
}

// moment converts Unix nanoseconds, of which 0 means never.
func moment(nanos int64) time.Time {
	if nanos == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos).UTC()
}

// earliest passes over a time that is zero.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// plus adds the snapshot of a later job of the same program. The jobs of a cluster differ in their stages.
func (s Snapshot) plus(later Snapshot) Snapshot {
	s.Summary, s.Checkpoints, s.Saving = s.Summary.plus(later.Summary), s.Checkpoints+later.Checkpoints, max(s.Saving, later.Saving)
	if later.LastCheckpoint.After(s.LastCheckpoint) {
		s.LastCheckpoint, s.CheckpointTook = later.LastCheckpoint, later.CheckpointTook
	}
	s.Recent, s.Causes = filesource.MergeRecent(later.Recent, s.Recent), mergeCauses(later.Causes, s.Causes)
	s.Stages = slices.Clone(s.Stages)
	for _, stage := range later.Stages {
		if i := slices.IndexFunc(s.Stages, func(c StageCounts) bool { return c.ID == stage.ID }); i >= 0 {
			s.Stages[i].add(stage)
			s.Stages[i].FileStats = stage.FileStats
		} else {
			s.Stages = append(s.Stages, stage)
		}
	}
	return s
}

// add leaves the FileStats as they are.
func (c *StageCounts) add(other StageCounts) {
	c.Records += other.Records
	c.Committed += other.Committed
	c.Visible += other.Visible
	c.Bytes += other.Bytes
	c.Files += other.Files
	c.Missed += other.Missed
	c.Suspected += other.Suspected
	c.Rescued += other.Rescued
	c.Revised += other.Revised
	c.Busy += other.Busy
	c.NewestData, c.Watermark = latest(c.NewestData, other.NewestData), latest(c.Watermark, other.Watermark)

	c.Unread += other.Unread
	c.Backlog += other.Backlog
	c.Uncommitted += other.Uncommitted
	c.Memory += other.Memory
	c.Spilled += other.Spilled
	c.BacklogSince = earliest(c.BacklogSince, other.BacklogSince)
	c.Writing, c.Committing = max(c.Writing, other.Writing), max(c.Committing, other.Committing)
	c.Down, c.Refused = c.Down || other.Down, cmp.Or(c.Refused, other.Refused)
}

// ended returns the snapshot as it is once its jobs have ended.
func (s Snapshot) ended() Snapshot {
	s.Saving, s.Stages = 0, slices.Clone(s.Stages)
	for i := range s.Stages {
		s.Stages[i].StageLoad = StageLoad{}
	}
	return s
}

// Backlog returns the bytes that the inputs have found, and that the outputs are not yet done with.
func (s Snapshot) Backlog() (bytes int64) {
	for _, stage := range s.Stages {
		bytes += stage.Backlog
	}
	return bytes
}

// Unread returns the bytes that the inputs have found and not yet read.
func (s Snapshot) Unread() (bytes int64) {
	for _, stage := range s.Stages {
		bytes += stage.Unread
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
