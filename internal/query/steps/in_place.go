package steps

import (
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// emitInPlace emits groups that nothing will be added to. They need no common
// table, which one core would have to fill: each stays where it was first seen.
func (a *aggregator) emitInPlace(debuts []debut, emit func(flow.Batch[report]) error) error {
	repeated := mergeRepeats(debuts, len(a.shares))
	var reports []report
	rows := 0
	for i, d := range debuts {
		ids := make([]uint32, 0, d.to-d.from)
		for id, skip := d.from, repeated[d.groups]; id < d.to; id++ {
			if !skip[id] {
				ids = append(ids, id)
			}
		}
		for some := range slices.Chunk(ids, blockRows) {
			reports = append(reports, report{d.groups, some, a.format})
		}
		if rows += len(ids); rows >= blockRows/2 || i == len(debuts)-1 {
			if err := emit(flow.Batch[report]{Items: reports}); err != nil {
				return err
			}
			reports, rows = nil, 0
		}
	}
	return nil
}

// mergeRepeats merges each group into the first with its key, and marks it by its id.
func mergeRepeats(debuts []debut, cores int) (repeated map[*groups][]bool) {
	runs, repeated := make([]keys.Run, len(debuts)), map[*groups][]bool{}
	for i, d := range debuts {
		if runs[i] = (keys.Run{Table: &d.groups.keys, From: d.from, To: d.to}); repeated[d.groups] == nil {
			repeated[d.groups] = make([]bool, d.groups.keys.Len())
		}
	}
	type route struct{ into, from *groups }
	type pairs struct{ ids, theirs []uint32 }
	merges := map[route]*pairs{}
	for _, repeat := range keys.Repeats(runs, cores) {
		r := route{debuts[repeat.First.Run].groups, debuts[repeat.Again.Run].groups}
		p := merges[r]
		if p == nil {
			p = new(pairs)
			merges[r] = p
		}
		p.ids, p.theirs = append(p.ids, repeat.First.ID), append(p.theirs, repeat.Again.ID)
	}
	for r, p := range merges {
		r.into.merge(p.ids, r.from, p.theirs)
		marks := repeated[r.from]
		for _, id := range p.theirs {
			marks[id] = true
		}
	}
	return repeated
}
