package flow

import (
	"math"
	"sync/atomic"

	"github.com/streamer/streamer/internal/base/option"
)

// A Memory is a budget for the state of steps. Pipelines that have the same one in their Options
// share it. Steps move their state to disk as it runs out.
type Memory struct {
	limit int64
	// users is the number of pipelines among which Share divides the limit.
	users int64
	// held is all state in memory, and pinned the part of it that cannot go to disk.
	held, pinned *atomic.Int64
}

// NewMemory returns a budget of some bytes. Zero means no limit.
func NewMemory(limit int64) *Memory {
	return &Memory{limit: limit, users: 1, held: new(atomic.Int64), pinned: new(atomic.Int64)}
}

// Divided returns the same budget for one of n pipelines that run at once. Only its Share is smaller.
func (m *Memory) Divided(n int) *Memory {
	divided := *m
	divided.users *= int64(max(n, 1))
	return &divided
}

// Share returns the bytes by which a pipeline's steps size their buffers. It is huge if there is no limit.
func (m *Memory) Share() int {
	if m.limit == 0 {
		return math.MaxInt
	}
	return int(min(m.limit/m.users, math.MaxInt))
}

// Limit returns the size of the budget, or 0 if there is no limit.
func (m *Memory) Limit() int64 { return m.limit }

// Held returns the bytes of state that are in memory.
func (m *Memory) Held() int64 { return m.held.Load() }

// Free returns what is left of the budget. It may be negative for a moment.
func (m *Memory) Free() int64 {
	if m.limit == 0 {
		return math.MaxInt64
	}
	return m.limit - m.held.Load()
}

// Memory returns the pipeline's budget.
func (p *Pipeline) Memory() *Memory { return p.options.Memory }

// Hold declares that state which must stay in memory has grown by a number of bytes, or shrunk if
// it is negative. It fails once all such state together passes the budget.
func (s *Stage) Hold(bytes int64) error {
	m := s.pipeline.Memory()
	s.Borrow(bytes)
	own, all := s.pinned.Add(bytes), m.pinned.Add(bytes)
	if bytes > 0 && m.limit > 0 && all > m.limit {
		return option.Errorf("step %q holds %d MiB of state that cannot go to disk, and all steps have only %d MiB: raise --max-memory",
			s.id, own>>20, m.limit>>20)
	}
	return nil
}

// Borrow is Hold for state that the stage moves to disk when little of the budget is Free.
func (s *Stage) Borrow(bytes int64) {
	s.held.Add(bytes)
	s.pipeline.Memory().held.Add(bytes)
}

// Held returns the bytes of memory that the stage has declared with Hold and Borrow.
func (s *Stage) Held() int64 { return s.held.Load() }

// releaseMemory gives back what the stages of an ended pipeline hold. Their own counts stay, for its summary.
func (p *Pipeline) releaseMemory() error {
	for _, s := range p.stages {
		p.Memory().held.Add(-s.held.Load())
		p.Memory().pinned.Add(-s.pinned.Load())
	}
	return nil
}
