package job

import (
	"math"
	"runtime/debug"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/streamer/streamer/flow"
)

const (
	// outsideHeap is about what the process has resident that Go's runtime does not count: its code.
	outsideHeap = 36 << 20
	// baseMemory is about what the process needs without any state.
	baseMemory = 52 << 20
)

// processMemory is the one budget of the pipelines of this process.
var processMemory struct {
	sync.Mutex
	limit  int64
	budget *flow.Memory
}

// availableMemory returns what the cgroup allows, but no more than half of the machine, which
// other programs need too.
var availableMemory = sync.OnceValue(func() int64 {
	allowed := uint64(math.MaxInt64)
	if all, err := memlimit.FromSystem(); err == nil {
		allowed = all / 2
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		allowed = min(allowed, limit/10*9) // the cgroup also counts pages that are yet to be written
	}
	return int64(allowed)
})

// memory returns the budget for the state of steps, and has the garbage collector keep the
// process within --max-memory.
func (p *Program) memory() *flow.Memory {
	limit := int64(p.spec.MaxMemory)
	if limit == 0 {
		limit = availableMemory()
	}
	m := &processMemory
	m.Lock()
	defer m.Unlock()
	if m.limit != limit {
		// The rest is for garbage, and for tables that are copied as they grow.
		m.limit, m.budget = limit, flow.NewMemory(max((limit-baseMemory)/5*3, limit/4, 1))
		if heap := max(limit/20*19-outsideHeap, baseMemory); p.spec.MaxMemory > 0 || heap < debug.SetMemoryLimit(-1) {
			debug.SetMemoryLimit(heap)
		}
	}
	return m.budget
}
