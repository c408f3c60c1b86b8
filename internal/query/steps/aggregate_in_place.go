package steps

import (
	"cmp"
	"slices"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/query/keys"
)

// emitInPlace emits the final groups straight from the workers' tables. This avoids
// filling a merged table, which only one core could do. A key that several tables have is
// merged into its first occurrence.
func (a *aggregator) emitInPlace(added []newGroups, emit func(flow.Batch[resultRows]) error) error {
	merged := mergeDuplicates(added, len(a.workers))
	var results []resultRows
	rows := 0
	for i, d := range added {
		ids := make([]uint32, 0, d.to-d.from)
		for id, skip := d.from, merged[d.table]; id < d.to; id++ {
			if !skip[id] {
				ids = append(ids, id)
			}
		}
		for some := range slices.Chunk(ids, blockRows) {
			results = append(results, resultRows{d.table, some, a.format})
		}
		rows += len(ids)
		if rows >= blockRows/2 || i == len(added)-1 {
			if err := emit(flow.Batch[resultRows]{Items: results}); err != nil {
				return err
			}
			results, rows = nil, 0
		}
	}
	return nil
}

// mergeDuplicates merges each group into the first group with the same key. For each table
// it returns which ids were merged away and must not be emitted.
func mergeDuplicates(added []newGroups, cores int) (merged map[*groupTable][]bool) {
	ranges, merged := make([]keys.Range, len(added)), map[*groupTable][]bool{}
	for i, d := range added {
		ranges[i] = keys.Range{Table: &d.table.keys, From: d.from, To: d.to}
		if merged[d.table] == nil {
			merged[d.table] = make([]bool, d.table.keys.Len())
		}
	}
	type tablePair struct{ into, from *groupTable }
	type pairs struct{ ids, otherIDs []uint32 }
	merges := map[tablePair]*pairs{}
	var last tablePair
	var p *pairs
	for _, duplicate := range keys.Duplicates(ranges, cores) {
		if r := (tablePair{added[duplicate.First.Range].table, added[duplicate.Again.Range].table}); r != last {
			last, merges[r] = r, cmp.Or(merges[r], new(pairs))
			p = merges[r]
		}
		p.ids, p.otherIDs = append(hugepage.Grow(p.ids, 1), duplicate.First.ID), append(hugepage.Grow(p.otherIDs, 1), duplicate.Again.ID)
	}
	// The states of different functions are independent, so they are merged at once.
	var all sync.WaitGroup
	defer all.Wait()
	for c := range added[0].table.states {
		all.Go(func() {
			for r, p := range merges {
				r.into.states[c].Merge(p.ids, r.from.states[c], p.otherIDs)
			}
		})
	}
	for r, p := range merges {
		marks := merged[r.from]
		for _, id := range p.otherIDs {
			marks[id] = true
		}
	}
	return merged
}
