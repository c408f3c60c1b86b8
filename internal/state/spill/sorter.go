package spill

import (
	"cmp"
	"io"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
)

// sorterBlockBytes is how much of each run a Sorter reads at a time.
const sorterBlockBytes = 16 << 10

// A Visitor is given an entry, whose slices are valid only during the call.
type Visitor func(at Place, key, value []byte) error

// A Sorter sorts more entries than fit in memory: by place, then by key, and then in the order in
// which they were added to one buffer. It is not part of a checkpoint.
type Sorter struct {
	*Buffer
	stage *flow.Stage

	mu      sync.Mutex
	buffers []*Buffer
	runs    []*run
}

// A Buffer adds entries to a Sorter for one goroutine.
type Buffer struct {
	sorter  *Sorter
	entries buffer
	limit   int
	memory  Account
	err     error
}

// NewSorter returns an empty sorter, which can be used again and again. Call it before Run.
func NewSorter(stage *flow.Stage) *Sorter {
	s := &Sorter{stage: stage}
	s.Buffer = s.NewBuffer()
	stage.OnClose(func() error {
		s.Reset()
		return nil
	})
	return s
}

// NewBuffer returns another buffer, which lasts as long as the sorter.
func (s *Sorter) NewBuffer() *Buffer {
	b := &Buffer{sorter: s, limit: share(s.stage, 8*s.stage.Pipeline().Options().Workers, 64<<10, 32<<20), memory: Account{Stage: s.stage}}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.buffers = append(s.buffers, b)
	return b
}

// Add copies an entry. Err and the sorter's Each report a failure.
func (b *Buffer) Add(at Place, key, value []byte) {
	if b.err != nil {
		return
	}
	before := cap(b.entries.data)
	b.entries.add(at, replaces, key, value)
	if b.entries.used() >= b.limit {
		b.err = b.flush(false)
	} else if cap(b.entries.data) != before {
		b.memory.Set(b.entries.size())
	}
}

// Err returns the error that has made the buffer drop entries.
func (b *Buffer) Err() error { return b.err }

func (b *Buffer) flush(small bool) error {
	if len(b.entries.refs) == 0 {
		return nil
	}
	r, err := b.sorter.write(small, b.entries.drain)
	if err != nil {
		return err
	}
	b.memory.Set(b.entries.size())
	return b.sorter.add(r)
}

func (s *Sorter) write(small bool, each func(func(*entry) error) error) (*run, error) {
	return writeTemporary(s.stage, small, func(to io.Writer) (*run, error) {
		return writeRun(to, sorterBlockBytes, nil, func(w *runWriter) error { return cmp.Or(each(w.add), w.finish()) })
	})
}

// add adds a run, and merges the last runs if there are too many to read at once.
func (s *Sorter) add(r *run) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs = append(s.runs, r)
	most := share(s.stage, 4*s.stage.Pipeline().Options().Workers*sorterBlockBytes, 16, 512)
	for len(s.runs) >= most && s.runs[len(s.runs)-most].tier == r.tier {
		last := s.runs[len(s.runs)-most:]
		merged, err := s.write(false, func(visit func(*entry) error) error { return mergeRuns(last, firstPlace, lastPlace, 0, visit) })
		if err != nil {
			return err
		}
		closeRuns(last)
		merged.tier = r.tier + 1
		s.runs, r = append(s.runs[:len(s.runs)-most], merged), merged
	}
	return nil
}

// Empty reports whether nothing has been added. No buffer may be in use.
func (s *Sorter) Empty() bool {
	return len(s.runs) == 0 && !slices.ContainsFunc(s.buffers, func(b *Buffer) bool { return len(b.entries.refs) > 0 || b.err != nil })
}

// Each visits the entries in order, and empties the sorter. No buffer may be in use.
func (s *Sorter) Each(visit Visitor) error {
	defer s.Reset()
	if err := s.finish(); err != nil {
		return err
	}
	return s.merge(firstPlace, lastPlace, visit)
}

// EachPart is Each for entries of section 0 whose ranks are hashes. It divides those among some
// goroutines. Each of them calls read with its number, and with what visits its entries.
func (s *Sorter) EachPart(parts int, read func(part int, each func(Visitor) error) error) error {
	defer s.Reset()
	if err := s.finish(); err != nil {
		return err
	}
	var all errgroup.Group
	width := math.MaxUint64 / uint64(parts)
	for part := range parts {
		from, to := Place{Rank: width * uint64(part)}, Place{Rank: width*uint64(part+1) - 1}
		if part == parts-1 {
			to.Rank = math.MaxUint64
		}
		all.Go(func() error { return read(part, func(visit Visitor) error { return s.merge(from, to, visit) }) })
	}
	return all.Wait()
}

func (s *Sorter) merge(from, to Place, visit Visitor) error {
	return mergeRuns(s.runs, from, to, 0, func(e *entry) error { return visit(e.Place, e.key(), e.value()) })
}

// finish makes runs of the buffers. They stay in memory unless some run has gone to disk.
func (s *Sorter) finish() error {
	small := len(s.runs) == 0
	for _, b := range s.buffers {
		if err := cmp.Or(b.err, b.flush(small)); err != nil {
			return err
		}
		b.entries = buffer{}
		if !small {
			b.memory.Set(0)
		}
	}
	return nil
}

// Reset removes all entries.
func (s *Sorter) Reset() {
	closeRuns(s.runs)
	s.runs = nil
	for _, b := range s.buffers {
		b.entries, b.err = buffer{}, nil
		b.memory.Set(0)
	}
}
