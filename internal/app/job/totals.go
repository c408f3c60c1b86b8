package job

import (
	"slices"
	"sync"
	"time"
)

// totals sum the snapshots of a program's jobs: one job, or on a cluster's worker many.
type totals struct {
	mu      sync.Mutex
	ended   Snapshot
	running []*Job
}

// Observe prepares the program for a status page or metrics: its snapshots then list
// every stage before the first job has started, and the causes of recent rejects.
func (p *Program) Observe() error {
	idle, err := p.Build(Options{})
	if err != nil {
		return err
	}
	p.totals.ended, p.observed = idle.Snapshot(), true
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
	s.Recent, s.Causes = slices.Clone(s.Recent), slices.Clone(s.Causes)
	for i := range s.Recent {
		s.Recent[i].Cause = p.literalMask.Replace(s.Recent[i].Cause)
	}
	return s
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
		t.ended = t.ended.plus(j.Snapshot())
		for i := range t.ended.Stages {
			stage := &t.ended.Stages[i]
			stage.Backlog, stage.BacklogSince, stage.Down = 0, time.Time{}, false
		}
	}
}
