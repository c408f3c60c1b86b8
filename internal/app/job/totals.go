package job

import (
	"slices"
	"sync"
	"sync/atomic"
)

// totals sum the snapshots of a program's jobs: one job, or on a cluster's worker many.
type totals struct {
	// stateDown is true while the server that has the state cannot be reached.
	stateDown atomic.Bool

	mu      sync.Mutex
	ended   Snapshot
	running []*Job
	// last is the status of the job that ended last, unless the program is a cluster's.
	last *Status

	// unreachable is nil until a cluster's worker has started.
	unreachable func() []string
	// warnings are by what they are about.
	warnings map[string]string
}

func (p *Program) newTotals() *totals {
	return &totals{ended: Snapshot{Name: p.spec.Name, Summary: p.emptySummary()}}
}

// Observe prepares the program for a status page or metrics: its snapshots then list
// every stage before the first job has started.
func (p *Program) Observe() error {
	if p.observed {
		return nil
	}
	idle, err := p.Build(Options{})
	if err != nil {
		return err
	}
	p.totals.mu.Lock()
	defer p.totals.mu.Unlock()
	p.totals.ended, p.observed = idle.Snapshot().plus(p.totals.ended), true
	return nil
}

// Snapshot sums those of the program's jobs that have started. It may be called at any time.
func (p *Program) Snapshot() Snapshot {
	t := p.totals
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.ended
	for _, j := range t.running {
		s = s.plus(j.Snapshot())
	}
	return s
}

// Started says that a cluster's worker has joined. unreachable names what it waits for.
func (p *Program) Started(unreachable func() []string) {
	p.totals.mu.Lock()
	defer p.totals.mu.Unlock()
	p.totals.unreachable = unreachable
}

// Warn adds a warning about something, such as a file, to the program's status. It stays
// until Warn is called again for the same thing, with another cause or with nil.
func (p *Program) Warn(about string, cause error) {
	t := p.totals
	t.mu.Lock()
	defer t.mu.Unlock()
	if cause == nil {
		delete(t.warnings, about)
		return
	}
	if t.warnings == nil {
		t.warnings = map[string]string{}
	}
	t.warnings[about] = cause.Error()
}

// track counts a job as running until end is called.
func (t *totals) track(j *Job) (end func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = append(t.running, j)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.running = slices.DeleteFunc(t.running, func(other *Job) bool { return other == j })
		s := j.Snapshot().ended()
		t.ended, t.last = t.ended.plus(s), new(j.history.status(s))
	}
}
