package steps

import (
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

func (s *aggregateWorker) add(w *workspace, block record.Block, _ []none) ([]none, error) {
	position := w.position
	position.Round = s.round
	if s.format == "" || position.Compare(s.formatPosition) < 0 {
		s.format, s.formatPosition = block.Format, position
	}
	columns, err := w.evaluate(&block, s.inputs)
	if err != nil {
		return nil, err
	}
	s.inputTypes.add(&block, s.inputs)
	if len(block.Rows) == 0 {
		return nil, nil
	}
	p := s.partialFor(position.File)
	known := p.keys.Len()
	ids, inserted := s.findGroups(&w.Arena, p, columns, len(block.Rows))
	if len(inserted) > 0 {
		p.grow()
		for _, i := range inserted {
			for c := range p.width {
				p.typesOf(ids[i])[c] = keys.TypeOf(columns[c][i])
			}
		}
		p.added = append(p.added, newGroups{position, p.groupTable, uint32(known), uint32(p.keys.Len())})
	}
	for i, c := range s.compiled.calls {
		var arguments []record.Value
		if c.argument >= 0 {
			arguments = columns[c.argument]
		}
		p.states[i].Add(ids, arguments, position)
	}
	size := 0
	for _, p := range s.partials {
		size += p.size()
	}
	return nil, s.workerMemory.set(size)
}

// findGroups returns the group id of each row, and the indexes of the rows that created a
// group.
func (s *aggregateWorker) findGroups(a *record.Arena, p *partialTable, columns [][]record.Value, rows int) (ids, inserted []uint32) {
	if p.width == 0 && s.clock == nil {
		_, inserted = p.keys.Add(a, keys.Join(a, nil, 1))
		ids = a.Rows.Take(rows)
		clear(ids)
		return ids, inserted
	}
	values := keys.Join(a, columns[:p.width], rows)
	if s.clock != nil {
		values = s.withPanes(a, values, columns[len(columns)-1])
	}
	return p.keys.Add(a, values)
}
