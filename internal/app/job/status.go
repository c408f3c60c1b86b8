package job

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesource"
)

// maxFailures is how many failed files a Status names.
const maxFailures = 10

// A Status describes a pipeline as it is now. The status command, the metrics, /readyz and the
// page all show it, so they agree.
type Status struct {
	Totals
	// Verdict is the most severe of the Problems, or else what the pipeline is doing.
	Verdict  string    `json:"verdict"`
	Problems []Problem `json:"problems"`
	// FailedFiles counts the files that have failed and not been dealt with. Failures are the first few.
	FailedFiles int64     `json:"failed_files"`
	Failures    []Failure `json:"failures,omitempty"`
	// HeldBy is the waiting file that holds event time back.
	HeldBy string `json:"event_time_held_by,omitempty"`
	// StateBytes is the size of a state directory. MemoryBytes and SpilledBytes are what steps hold.
	StateBytes   int64 `json:"state_bytes,omitempty"`
	MemoryBytes  int64 `json:"memory_bytes,omitempty"`
	SpilledBytes int64 `json:"spilled_bytes,omitempty"`

	// Run is what this process has done.
	Run Snapshot `json:"-"`
	// Share says that the status covers only one worker's share of a cluster's work.
	Share bool `json:"share,omitempty"`

	// started says that recovery is done. listing says that the input's first listing may still be under way.
	started, listing bool
}

// Totals count over all the runs that a state has had.
type Totals struct {
	Name string `json:"name"`
	// In counts the records read, and Rejected the bad ones among them.
	In       int64 `json:"in"`
	Rejected int64 `json:"rejected"`
	// Causes are the last few kinds of bad records, the newest first.
	Causes         []Cause       `json:"causes,omitempty"`
	Stages         []StageStatus `json:"stages"`
	LastCheckpoint time.Time     `json:"last_checkpoint,omitzero"`
}

// A StageStatus describes an input, a step or an output. Its first fields are those of StageCounts.
type StageStatus struct {
	ID     string `json:"id"`
	Role   Role   `json:"role"`
	Kind   string `json:"kind,omitempty"`
	Detail string `json:"detail"`
	Branch string `json:"branch,omitempty"`
	Into   string `json:"into,omitempty"`

	Records   int64     `json:"records"`
	Revised   int64     `json:"revised,omitempty"`
	Watermark time.Time `json:"event_time,omitzero"`

	Input  *InputStatus  `json:"input,omitempty"`
	Output *OutputStatus `json:"output,omitempty"`
}

// An InputStatus covers all the paths and subjects of an input.
type InputStatus struct {
	// NewestData is when it last had new data. Since is when the state first had the input.
	NewestData time.Time `json:"newest_data,omitzero"`
	Since      time.Time `json:"since"`
	// ExpectEvery is in seconds.
	ExpectEvery float64 `json:"expect_every,omitempty"`
	Backlog     int64   `json:"backlog_bytes"`
	// Waiting counts the files that wait for their writer or their marker.
	Waiting int64 `json:"waiting_files,omitempty"`
}

// An OutputStatus counts records. One is written when the output has taken it, committed
// when it would outlast a crash, and visible when readers can see it.
type OutputStatus struct {
	Written   int64 `json:"written"`
	Committed int64 `json:"committed"`
	Visible   int64 `json:"visible"`
	Rescued   int64 `json:"rescued,omitempty"`
	// HiddenAfter, unless zero, is the time after which the committed records may not be visible yet.
	HiddenAfter time.Time `json:"hidden_after,omitzero"`
}

// Hidden counts the records that are committed and not yet visible.
func (o *OutputStatus) Hidden() int64 { return max(0, o.Committed-o.Visible) }

// A Failure is a file that has failed.
type Failure struct {
	Path  string `json:"path"`
	Cause string `json:"cause"`
}

// Status may be called at any time.
func (p *Program) Status() Status {
	t := p.totals
	t.mu.Lock()
	running, last, unreachable, warnings := slices.Clone(t.running), t.last, t.unreachable, maps.Clone(t.warnings)
	t.mu.Unlock()

	var s Status
	switch {
	case p.spec.Cluster == "" && len(running) > 0:
		s = running[0].history.status(running[0].Snapshot())
	case p.spec.Cluster == "" && last != nil:
		s, s.started = *last, false
	default:
		s = statusOf(p.Snapshot(), Totals{}, time.Now())
		s.Share, s.started = p.spec.Cluster != "", unreachable != nil
	}
	if !p.atomic() && !spec.IsNATS(p.State) {
		s.StateBytes = StateSize(p.State)
	}
	if s.Share { // a worker knows only the files of its latest jobs
		s.FailedFiles, s.Failures = 0, nil
	}
	s.Problems = slices.Concat(p.blockages(s.Run, unreachable), s.faults(), warningsOf(warnings))
	s.Run = p.Snapshot()
	s.mask(p.Mask)
	s.Assess()
	return s
}

// Status returns that of the job's program.
func (j *Job) Status() Status { return j.program.Status() }

// statusOf leaves the problems to the caller. began is the Since of the inputs that are new to the state.
func statusOf(run Snapshot, earlier Totals, began time.Time) Status {
	s := Status{Run: run, Totals: earlier.plus(run, began)}
	for _, c := range run.Stages {
		s.MemoryBytes, s.SpilledBytes = s.MemoryBytes+c.Memory, s.SpilledBytes+c.Spilled
		s.FailedFiles, s.HeldBy = s.FailedFiles+c.FileStats.Failed, cmp.Or(s.HeldBy, c.FileStats.HeldBy)
		for _, fault := range c.FileStats.Failures {
			s.Failures = append(s.Failures, Failure(fault))
		}
	}
	s.Failures = s.Failures[:min(len(s.Failures), maxFailures)]
	return s
}

// plus returns the totals with a run added. They have that run's stages, and share no memory with t.
func (t Totals) plus(run Snapshot, began time.Time) Totals {
	sum := Totals{
		Name: run.Name, In: t.In + run.In, Rejected: t.Rejected + run.Rejected, Causes: mergeCauses(run.Causes, t.Causes),
		LastCheckpoint: latest(t.LastCheckpoint, run.LastCheckpoint),
	}
	for _, c := range run.Shown() {
		was := cmp.Or(t.stage(c), &StageStatus{Input: &InputStatus{Since: began.UTC()}, Output: new(OutputStatus)})
		stage := StageStatus{
			ID: c.ID, Role: c.Role, Kind: c.Kind, Detail: c.Detail, Branch: c.Branch, Into: c.Into,
			Records: was.Records + c.Records, Revised: was.Revised + c.Revised, Watermark: cmp.Or(c.Watermark, was.Watermark),
		}
		if c.Role == Input {
			stage.Input = &InputStatus{
				NewestData: latest(was.Input.NewestData, c.NewestData), Since: was.Input.Since, ExpectEvery: c.ExpectEvery.Seconds(),
				Backlog: c.Backlog, Waiting: c.FileStats.Waiting,
			}
		}
		if c.Role.Writes() {
			committed := was.Output.Committed + c.Committed
			stage.Records = committed + c.Uncommitted
			stage.Output = &OutputStatus{
				Written: stage.Records, Committed: committed, Visible: min(was.Output.Visible+c.Visible, stage.Records),
				Rescued: was.Output.Rescued + c.Rescued, HiddenAfter: was.Output.HiddenAfter,
			}
		}
		sum.Stages = append(sum.Stages, stage)
	}
	return sum
}

// stage returns what the totals have of a stage, or nil.
func (t Totals) stage(c StageCounts) *StageStatus {
	if i := slices.IndexFunc(t.Stages, func(s StageStatus) bool { return s.ID == c.ID && s.Role == c.Role }); i >= 0 {
		return &t.Stages[i]
	}
	return nil
}

// Shown returns the stages as a Status has them: without the auxiliary ones, and with the
// sources of each input as one, under the id of the first.
func (s Snapshot) Shown() (stages []StageCounts) {
	for _, c := range s.Stages {
		sameInput := func(other StageCounts) bool {
			return c.Role == Input && other.Role == Input && other.Branch == c.Branch && other.Into == c.Into
		}
		if i := slices.IndexFunc(stages, sameInput); i >= 0 {
			stages[i].add(c)
		} else if c.Role != Auxiliary {
			stages = append(stages, c)
		}
	}
	return stages
}

// Backlog returns the bytes that the inputs have found, and that the outputs are not yet done with.
func (t Totals) Backlog() (bytes int64) {
	for _, stage := range t.Stages {
		if stage.Input != nil {
			bytes += stage.Input.Backlog
		}
	}
	return bytes
}

// Hides reports whether an output may not yet show some of a file's committed records.
func (t Totals) Hides(r filesource.Receipt) bool {
	return r.Status == "done" && slices.ContainsFunc(t.Stages, func(s StageStatus) bool {
		return s.Role == Output && !s.Output.HiddenAfter.IsZero() && r.Committed.After(s.Output.HiddenAfter)
	})
}

// A Receipt is that of a file, and says whether readers can see its records.
type Receipt struct {
	filesource.Receipt
	Hidden bool `json:"not_yet_visible,omitempty"`
}

// AddFile counts a file if it has failed and not been dealt with. It is for a pipeline whose
// own process cannot be asked.
func (s *Status) AddFile(r filesource.Receipt) {
	if r.Status == "failed" && !r.Gone {
		s.FailedFiles++
		if len(s.Failures) < maxFailures {
			s.Failures = append(s.Failures, Failure{r.Path, r.Cause})
		}
	}
}
