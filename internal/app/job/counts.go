package job

import (
	"slices"
	"time"
)

// Counts are the totals of a plan's jobs in this process, stage by stage.
type Counts struct {
	Name                                   string
	In, Rejected, FailedFiles, Checkpoints int64
	// LastCheckpoint is zero before the first.
	LastCheckpoint time.Time
	CheckpointTook time.Duration
	Stages         []StageCounts
}

// StageCounts are the totals of the stages that have one id.
type StageCounts struct {
	ID                            string
	Source, Sink                  bool
	Records, Bytes, Files, Missed int64
	Busy                          time.Duration

	// The rest is about the jobs that are running.

	Backlog      int64
	BacklogSince time.Time
	Down         bool
}

// Counts may be called at any time.
func (o *Observer) Counts() Counts {
	o.mu.Lock()
	defer o.mu.Unlock()
	counts := o.counted
	counts.Stages = slices.Clone(counts.Stages)
	for _, j := range o.running {
		counts.add(j)
		for _, stage := range j.Pipeline.Stages() {
			s := counts.stage(stage.ID())
			s.Backlog, s.Down = s.Backlog+stage.Stats.Backlog.Load(), s.Down || stage.Stats.Down.Load()
			if since := stage.Stats.BacklogSince.Load(); since != 0 {
				s.BacklogSince = time.Unix(0, since)
			}
		}
	}
	return counts
}

// add adds a job's totals.
func (c *Counts) add(j *Job) {
	stats, summary := &j.Pipeline.Stats, j.Summary()
	c.In, c.Rejected, c.FailedFiles = c.In+summary.In, c.Rejected+summary.Rejected, c.FailedFiles+summary.FailedFiles
	c.Checkpoints += stats.Checkpoints.Load()
	if at := stats.LastCheckpoint.Load(); at != 0 && c.LastCheckpoint.Before(time.Unix(0, at)) {
		c.LastCheckpoint, c.CheckpointTook = time.Unix(0, at), time.Duration(stats.CheckpointTook.Load())
	}
	for _, stage := range j.Pipeline.Stages() {
		s, stats := c.stage(stage.ID()), &stage.Stats
		s.Source, s.Sink = slices.Contains(j.sources, stage), slices.Contains(j.sinks, stage)
		s.Records, s.Bytes, s.Files = s.Records+stats.Records.Load(), s.Bytes+stats.Bytes.Load(), s.Files+stats.Files.Load()
		s.Missed += stats.Missed.Load()
		s.Busy += time.Duration(stats.Busy.Load())
	}
}

func (c *Counts) stage(id string) *StageCounts {
	i := slices.IndexFunc(c.Stages, func(s StageCounts) bool { return s.ID == id })
	if i < 0 {
		i, c.Stages = len(c.Stages), append(c.Stages, StageCounts{ID: id})
	}
	return &c.Stages[i]
}
