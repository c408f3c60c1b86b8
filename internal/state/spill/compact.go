package spill

import (
	"context"
	"io"
	"math/bits"
	"slices"
)

const (
	// fanIn is how many runs of one tier are merged. An entry is rewritten once for each tier.
	fanIn = 8
	// maxRuns is the number of runs at which writes wait for the merges.
	maxRuns = 5 * fanIn
)

// tierOf returns the tier of a run of a Table. It grows by one as the size does by fanIn.
func tierOf(size int64) int { return (bits.Len64(uint64(size)>>10) + 1) / 3 }

// A compactor merges a table's runs in the background.
type compactor struct {
	merges []*merge
	// ctx ends when the merges are to give up.
	ctx    context.Context
	cancel context.CancelFunc
}

// A merge makes one run of some consecutive ones, or of a buffer. Its results are set when done is closed.
type merge struct {
	inputs []*run
	memory int
	// name is set if a checkpoint saves the output of a buffer before the table has taken it.
	name   string
	done   chan struct{}
	output *run
	err    error
}

func (m *merge) isDone() bool {
	select {
	case <-m.done:
		return true
	default:
		return false
	}
}

func (c *compactor) mergeMemory() (size int) {
	for _, m := range c.merges {
		size += m.memory
	}
	return size
}

// compact replaces the runs that have been merged or dropped, and starts the merges that are due.
func (t *Table) compact() error {
	for {
		for i := slices.IndexFunc(t.merges, (*merge).isDone); i >= 0; i = slices.IndexFunc(t.merges, (*merge).isDone) {
			m := t.merges[i]
			t.merges = slices.Delete(t.merges, i, i+1)
			if m.err != nil {
				return t.explain(m.err)
			}
			at := slices.Index(t.runs, m.inputs[0])
			t.runs = slices.Replace(t.runs, at, at+len(m.inputs), m.output)
			t.retire(m.inputs)
		}
		t.runs = slices.DeleteFunc(t.runs, func(r *run) bool {
			dropped := !r.merging && (r.entries == 0 || r.last.Section < t.floor)
			if dropped {
				t.retire([]*run{r})
			}
			return dropped
		})
		for inputs := t.nextMerge(); inputs != nil; inputs = t.nextMerge() {
			t.startMerge(inputs)
		}
		if len(t.runs) < maxRuns || len(t.merges) == 0 {
			return nil
		}
		<-t.merges[len(t.merges)-1].done
	}
}

// nextMerge returns consecutive runs of which fanIn are of one tier and none of a higher, or nil.
func (t *Table) nextMerge() []*run {
	for tier := range tierOf(1 << 62) {
		from, count := 0, 0
		for i, r := range t.runs {
			switch {
			case r.merging || r.tier > tier:
				from, count = i+1, 0
			case r.tier == tier:
				count++
			}
			if count == fanIn {
				return slices.Clone(t.runs[from : i+1])
			}
		}
	}
	return nil
}

func (t *Table) startMerge(inputs []*run) {
	if t.ctx == nil {
		t.ctx, t.cancel = context.WithCancel(context.Background())
	}
	entries, size := 0, int64(0)
	for _, r := range inputs {
		r.merging, entries, size = true, entries+r.entries, size+r.end
	}
	// A filter is wrong as often in a small run as in a large one, so more bits pay best in small runs.
	allowance := t.filterAllowance()
	filterBytes := min(max(2*entries, min(4*entries, allowance/32)), allowance/4)
	m := &merge{inputs: inputs, memory: filterBytes, done: make(chan struct{})}
	t.merges = append(t.merges, m)
	ctx, floor, final := t.ctx, t.floor, inputs[0] == t.runs[0]
	write := func(to io.Writer) (*run, error) {
		return t.writeEntries(stoppable{ctx, to}, newFilter(m.memory), final, func(visit func(*entry) error) error {
			return mergeRuns(inputs, Place{floor, 0}, lastPlace, 16*tableBlockBytes, visit)
		})
	}
	go func() {
		defer close(m.done)
		if t.saver != nil && size > smallRun {
			// It is made durable here, so that no checkpoint waits for that.
			m.output, m.err = t.saver.writeBlob(ctx, write)
		} else {
			m.output, m.err = writeTemporary(t.stage, size <= smallRun, write)
		}
	}()
}

// A stoppable is a writer that fails once its context has ended.
type stoppable struct {
	ctx context.Context
	io.Writer
}

func (s stoppable) Write(data []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.Writer.Write(data)
}

// cancelMerges ends the merges, and discards what they have made.
func (t *Table) cancelMerges() {
	if t.cancel != nil {
		t.cancel()
	}
	for _, m := range t.merges {
		<-m.done
		if m.err == nil {
			t.retire([]*run{m.output})
		}
	}
	t.compactor = compactor{}
}

// retire frees runs, at once unless the last checkpoint may refer to them.
func (t *Table) retire(runs []*run) {
	for _, r := range runs {
		if r.name == "" {
			closeRuns([]*run{r})
		} else {
			t.saver.retired = append(t.saver.retired, r)
		}
	}
}
