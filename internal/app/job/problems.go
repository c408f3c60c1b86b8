package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A call that lasts this long counts as a blockage. A write only hands records over, so it has
// the short limit. A commit may seal large files or rewrite a table, and a save may be of a large state.
const (
	shortCallLimit = 10 * time.Second
	longCallLimit  = 5 * time.Minute
)

// A Condition is a kind of Problem.
type Condition string

// The conditions.
const (
	IsStopped  Condition = "stopped"
	IsBlocked  Condition = "blocked"
	IsStarting Condition = "starting"
	HasFailed  Condition = "failed"
	IsOverdue  Condition = "overdue"
	IsMissing  Condition = "missing"
	HasWarning Condition = "warning"
)

// Conditions has them all, the most severe first.
var Conditions = []Condition{IsStopped, IsBlocked, IsStarting, HasFailed, IsOverdue, IsMissing, HasWarning}

// Unready reports whether a pipeline in this condition does no work.
func (c Condition) Unready() bool { return c == IsStopped || c == IsBlocked || c == IsStarting }

// FailsCheck reports whether the condition makes status --check fail.
func (c Condition) FailsCheck() bool {
	return c == IsStopped || c == IsBlocked || c == HasFailed || c == IsOverdue
}

// A Problem is something that is wrong with a pipeline now.
type Problem struct {
	Condition Condition `json:"condition"`
	// Stage is the id of the stage that it is about, if any.
	Stage string `json:"stage,omitempty"`
	// Text is a sentence that starts with the condition.
	Text string `json:"text"`
}

func problem(c Condition, stage, format string, args ...any) Problem {
	// An error's further lines quote a pipeline's file, which may hold secrets.
	text, _, _ := strings.Cut(fmt.Sprintf(format, args...), "\n")
	return Problem{c, stage, strings.ToUpper(string(c[:1])) + string(c[1:]) + ": " + text}
}

func blockage(stage, unreachable string) Problem {
	return problem(IsBlocked, stage, "cannot reach %s", unreachable)
}

// blockages returns what keeps records from moving. unreachable is nil, or that of a cluster's worker.
func (p *Program) blockages(run Snapshot, unreachable func() []string) (found []Problem) {
	for _, c := range run.Shown() {
		switch {
		case c.Down:
			found = append(found, blockage(c.ID, cmp.Or(c.Detail, c.ID)))
		case c.Refused != nil:
			found = append(found, problem(IsBlocked, c.ID, "%s: %v", c.Detail, c.Refused))
		case c.Writing >= shortCallLimit:
			found = append(found, problem(IsBlocked, c.ID, "%s has taken nothing for %s", c.Detail, Span(c.Writing)))
		case c.Committing >= longCallLimit:
			found = append(found, problem(IsBlocked, c.ID, "%s has not finished a commit in %s", c.Detail, Span(c.Committing)))
		}
	}
	if p.totals.stateDown.Load() {
		found = append(found, blockage("", "the state at "+Shown(p.State)))
	} else if run.Saving >= longCallLimit {
		found = append(found, problem(IsBlocked, "", "the state at %s has not been saved in %s", Shown(p.State), Span(run.Saving)))
	}
	if unreachable != nil {
		for _, what := range unreachable() {
			if !slices.ContainsFunc(run.Stages, func(c StageCounts) bool { return c.ID == what }) {
				found = append(found, blockage("", "the "+what))
			}
		}
	}
	return found
}

// faults returns the other problems of a pipeline that is running.
func (s *Status) faults() (found []Problem) {
	if !s.started {
		found = append(found, problem(IsStarting, "", "it opens its state and its outputs"))
	}
	for _, c := range s.Run.Shown() {
		for _, fault := range c.FileStats.Missing {
			found = append(found, problem(IsMissing, c.ID, "the input %s %s", fault.Path, fault.Cause))
		}
	}
	return found
}

func warningsOf(warnings map[string]string) (found []Problem) {
	for _, about := range slices.Sorted(maps.Keys(warnings)) {
		text := warnings[about]
		if !strings.Contains(text, about) {
			text = about + ": " + text
		}
		found = append(found, problem(HasWarning, "", "%s", text))
	}
	return found
}

// Stop makes it the status of a pipeline that is not running. cause may be empty.
func (s *Status) Stop(cause string) {
	s.Problems = slices.DeleteFunc(slices.Clone(s.Problems), func(p Problem) bool { return p.Condition.Unready() })
	s.Problems = append(s.Problems, problem(IsStopped, "", "%s", cmp.Or(cause, "no process runs the pipeline")))
	s.Assess()
}

// Assess adds the problems that follow from the figures alone, sorts all by severity, and sets the Verdict.
func (s *Status) Assess() {
	s.Problems = slices.DeleteFunc(s.Problems, func(p Problem) bool { return p.Condition == HasFailed || p.Condition == IsOverdue })
	if s.FailedFiles > 0 {
		s.Problems = append(s.Problems, problem(HasFailed, "", "%s could not be read", counted(s.FailedFiles, "file")))
	}
	var waiting, hidden, unseen int64
	for _, stage := range s.Stages {
		if input := stage.Input; input != nil {
			waiting += input.Waiting
			// Data that waits has arrived, and a worker does not see what the others get.
			quiet, limit := time.Since(latest(input.NewestData, input.Since)), time.Duration(input.ExpectEvery*float64(time.Second))
			if limit > 0 && quiet > limit && input.Backlog == 0 && !s.Share {
				s.Problems = append(s.Problems, problem(IsOverdue, stage.ID, "%s has had no new data for more than %s", stage.Detail, Span(limit)))
			}
		} else if stage.Role == Output {
			hidden, unseen = max(hidden, stage.Output.Hidden()), max(unseen, stage.Output.Written-stage.Output.Visible)
		}
	}
	slices.SortStableFunc(s.Problems, func(a, b Problem) int {
		return slices.Index(Conditions, a.Condition) - slices.Index(Conditions, b.Condition)
	})
	switch {
	case len(s.Problems) > 0:
		s.Verdict = s.Problems[0].Text
		return
	case s.Backlog() > 0 || unseen > hidden || s.listing:
		s.Verdict = "Reading"
	case hidden > 0:
		s.Verdict = counted(hidden, "record") + " committed and not yet visible"
	case waiting > 0:
		s.Verdict = "Waiting for " + counted(waiting, "unfinished file")
	default:
		s.Verdict = "Caught up"
	}
	s.Problems = []Problem{}
}

// Has reports whether a stage is in a condition. With an empty id it is about the whole pipeline.
func (s *Status) Has(c Condition, stage string) bool {
	return slices.ContainsFunc(s.Problems, func(p Problem) bool { return p.Condition == c && (stage == "" || p.Stage == stage) })
}

// Span returns a length of time in its two largest units, such as 1h 30m.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	if d < time.Second {
		return d.Round(time.Millisecond).String()
	}
	units, names := []time.Duration{day, time.Hour, time.Minute, time.Second}, "dhms"
	i := slices.IndexFunc(units, func(unit time.Duration) bool { return d >= unit })
	text := humanize.Comma(int64(d/units[i])) + names[i:i+1]
	if i+1 < len(units) && d%units[i] >= units[i+1] {
		text += fmt.Sprintf(" %d%c", d%units[i]/units[i+1], names[i+1])
	}
	return text
}
