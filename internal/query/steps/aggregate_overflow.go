package steps

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
	"github.com/streamer/streamer/internal/state/spill"
)

const (
	// chunkBytes is about the most of encoded groups that is decoded at a time.
	chunkBytes = 256 << 10
	// groupsPerPause is how many groups the workers gather for a keeper whose own are on disk. It
	// keeps barriers short.
	groupsPerPause = 100_000
	// cachedGroups is about how many groups stay in a core's cache.
	cachedGroups = 12_000
)

// An overflow holds the groups for which the workers have had no room since the last barrier.
type overflow struct {
	used atomic.Bool
	// ordered sorts groups by their first records.
	ordered *spill.Sorter
	// final, unless nil, takes the groups first, because nothing else will merge them.
	final *finalOverflow
}

// placeOf returns the place in reading order of the nth group that a block has added.
func placeOf(block aggregate.Position, n uint32) spill.Place {
	return spill.Place{Section: int64(block.File), Rank: block.Batch<<32 + block.Row + uint64(n)}
}

var afterAllRecords = spill.Place{Section: math.MaxInt64, Rank: math.MaxUint64}

// account declares the memory of a worker's tables, and makes room if they are too large.
func (s *aggregateWorker) account() error {
	size, groups := 0, 0
	for _, p := range s.partials {
		size, groups = size+p.size(), groups+p.keys.Len()
	}
	s.partialMemory.Add(size - s.held)
	s.held = size
	if s.keeper == nil {
		if s.partialMemory.Crowded() {
			s.stage.CheckpointBy(time.Now())
		}
		return nil
	}
	if s.unique && groups > cachedGroups {
		return s.spill()
	}
	room, all := s.partialMemory.Room(), size*s.stage.Pipeline().Options().Workers
	if all > room/2 || s.spilled && groups*len(s.workers) > groupsPerPause {
		// A barrier is cheaper than the overflow, but not every pipeline can have one now.
		s.stage.CheckpointBy(time.Now())
	}
	if all > room/2 && s.partialMemory.Crowded() {
		s.unique = s.rows < groups+groups/8 && s.stage.Pipeline().Atomic()
		return s.spill()
	}
	return nil
}

// spill moves a worker's groups to the overflow.
func (s *aggregateWorker) spill() error {
	s.overflow.used.Store(true)
	var value []byte
	for _, p := range s.partials {
		if s.subtracts {
			p.negate()
		}
		for _, d := range p.added {
			for id := d.from; id < d.to; id++ {
				at := placeOf(d.position, id-d.from)
				if s.final != nil {
					s.final.add(at, p.groupTable, id)
					continue
				}
				value = p.appendPositions(p.appendStates(value[:0], id, true), id)
				s.ordered.Add(at, keys.Bytes(p.keys.Key(id)), value)
			}
		}
	}
	s.partials = nil
	s.release()
	if s.final != nil {
		return cmp.Or(s.final.byKey.Err(), s.final.members.Err())
	}
	return s.ordered.Err()
}

func (s *aggregateWorker) release() {
	s.partialMemory.Add(-s.held)
	s.held, s.rows = 0, 0
}

// completeOverflow sees that the overflow has all of the workers' groups, if it has any.
func (a *aggregator) completeOverflow() error {
	if !a.overflow.used.Load() {
		return nil
	}
	var all errgroup.Group
	for _, s := range a.workers {
		all.Go(s.spill)
	}
	return all.Wait()
}

// eachAdded calls collect with the workers' groups in the order of their first records: once, or
// for a few at a time if they have overflowed.
func (a *aggregator) eachAdded(added []newGroups, collect func([]newGroups) error) error {
	if !a.overflow.used.Swap(false) {
		return collect(added)
	}
	return eachChunk(a.overflow.ordered, func(c *chunk) error {
		g := a.compiled.decodeChunk(c)
		return collect([]newGroups{{table: g, to: uint32(c.groups)}})
	})
}

// A chunk is some encoded groups: for each its key and then its value, both after their lengths.
type chunk struct {
	data   []byte
	groups int
}

// eachChunk empties a sorter into chunks, which use may keep.
func eachChunk(sorter *spill.Sorter, use func(*chunk) error) error {
	c := new(chunk)
	err := sorter.Each(func(_ spill.Place, key, value []byte) error {
		c.data = varint.AppendSized(varint.AppendSized(c.data, key), value)
		c.groups++
		if c.groups < blockRows && len(c.data) < chunkBytes {
			return nil
		}
		full := c
		c = &chunk{data: make([]byte, 0, min(len(full.data), chunkBytes)/8*9)}
		return use(full)
	})
	if err != nil || c.groups == 0 {
		return err
	}
	return use(c)
}

// decodeChunk returns groups of the overflow. A value is one or more states with their positions,
// which it merges.
func (p *compiledAggregation) decodeChunk(c *chunk) *groupTable {
	g, later := p.newGroupTable(), p.newGroupTable()
	g.growStates(c.groups)
	var into []uint32
	for in := (varint.Reader{Rest: c.data}); len(in.Rest) > 0; {
		id := g.keys.Append(keys.FromBytes(in.Bytes()))
		value := varint.Reader{Rest: in.Bytes()}
		g.decodeStates(&value, id)
		g.decodePositions(&value, id)
		for ; len(value.Rest) > 0; into = append(into, id) {
			later.growStates(len(into) + 1)
			later.decodeStates(&value, uint32(len(into)))
			later.decodePositions(&value, uint32(len(into)))
		}
	}
	g.merge(into, later, sequence(len(into)))
	return g
}

// checkFits fails if state that cannot be divided, such as one group's, is too large for memory.
func checkFits(stage *flow.Stage, bytes int) error {
	const always = 4 << 20
	if bytes <= always {
		return nil
	}
	defer func() { _ = stage.Hold(-int64(bytes)) }() // releasing memory cannot fail
	return stage.Hold(int64(bytes))
}

// checkGroupFits is checkFits for an encoded group, which grows when it is decoded.
func (a *aggregator) checkGroupFits(value []byte) error { return checkFits(a.stage, 4*len(value)) }
