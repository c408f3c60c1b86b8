package monitor

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/terminal"
)

// An overview is all that the page's script draws.
type overview struct {
	At        time.Time `json:"at"`
	Pipelines []view    `json:"pipelines"`
	// Worst is the name of the pipeline with the worst problem, or else of the first.
	// Chosen is that of the one with a History.
	Worst  string `json:"worst"`
	Chosen string `json:"chosen"`
}

// A view is a pipeline's status, with its recent past.
type view struct {
	job.Status
	Recent []job.Receipt `json:"recent"`
	// Rate is in records read a second.
	Rate    float64               `json:"rate"`
	Rates   map[string]throughput `json:"rates"`
	History []point               `json:"history,omitempty"`
}

// overview has the history of the pipeline with a name, or else of the worst.
func (s *Server) overview(name string) overview {
	o, worst := overview{At: time.Now(), Pipelines: []view{}}, 0
	for i, p := range s.all() {
		v := viewOf(p.status())
		if p.samples != nil {
			v.Rates, v.History = p.samples.read()
			v.Rate = v.History[len(v.History)-1].Rate
		}
		o.Pipelines = append(o.Pipelines, v)
		if i == 0 || v.rank() < o.Pipelines[worst].rank() {
			worst, o.Worst = i, v.Name
		}
	}
	o.Chosen = o.Worst
	if slices.ContainsFunc(o.Pipelines, func(v view) bool { return v.Name == name }) {
		o.Chosen = name
	}
	for i := range o.Pipelines {
		if o.Pipelines[i].Name != o.Chosen {
			o.Pipelines[i].History = nil
		}
	}
	return o
}

// rank is the place of the pipeline's first problem among the conditions. The lowest is the worst.
func (v view) rank() int {
	if len(v.Problems) == 0 {
		return len(job.Conditions)
	}
	return slices.Index(job.Conditions, v.Problems[0].Condition)
}

// viewOf shortens the paths, and spells out control characters in all text that comes from files.
func viewOf(s job.Status) view {
	dir, _ := os.Getwd() // without it the paths stay long
	short := func(path string) string {
		if dir != "" {
			path = strings.TrimPrefix(path, dir+string(os.PathSeparator))
		}
		return terminal.Visible(path)
	}
	v := view{Status: s}
	v.Verdict, v.HeldBy = terminal.Visible(s.Verdict), short(s.HeldBy)
	v.Problems, v.Failures, v.Causes = slices.Clone(s.Problems), slices.Clone(s.Failures), slices.Clone(s.Causes)
	for i, problem := range s.Problems {
		v.Problems[i].Text = terminal.Visible(problem.Text)
	}
	for i, failure := range s.Failures {
		v.Failures[i] = job.Failure{Path: short(failure.Path), Cause: terminal.Visible(failure.Cause)}
	}
	for i, cause := range s.Causes {
		v.Causes[i].File, v.Causes[i].Text = short(cause.File), terminal.Visible(cause.Text)
	}
	for _, r := range s.Run.Recent {
		r.Path, r.Cause = short(r.Path), terminal.Visible(r.Cause)
		v.Recent = append(v.Recent, job.Receipt{Receipt: r, Hidden: s.Hides(r)})
	}
	return v
}
