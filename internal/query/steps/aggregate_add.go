package steps

import (
	"slices"

	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

func (s *aggregateWorker) add(w *workspace, block record.Block, _ []none) ([]none, error) {
	// In a cluster, a block may stand for groups that another worker has aggregated.
	if groups, ok := block.Input.(interface {
		addTo(*aggregateWorker, *workspace) error
	}); ok {
		return nil, groups.addTo(s, w)
	}
	position := w.position
	position.Round = s.round
	if s.format == "" || position.Compare(s.formatPosition) < 0 {
		s.format, s.formatPosition = block.Format, position
	}
	columns, err := w.inputColumns(&block, s.inputs)
	if err != nil {
		return nil, err
	}
	s.inputTypes.add(&block, s.inputs)
	if len(block.Rows) == 0 {
		return nil, nil
	}
	p := s.partialFor(position.File)
	known := p.keys.Len()
	ids := s.findCodedGroups(w, p, columns, block.Rows)
	if p.keys.Len() > known {
		p.added = append(p.added, newGroups{position, p.groupTable, uint32(known), uint32(p.keys.Len())})
	}
	vectors := make([]*record.Vector, len(columns))
	for i, c := range s.compiled.calls {
		arguments := make([]*record.Vector, len(c.arguments))
		for k, input := range c.arguments {
			if vectors[input] == nil {
				vectors[input] = w.Vector(columns[input], block.Rows)
			}
			arguments[k] = vectors[input]
		}
		p.states[i].Add(&w.Arena, ids, arguments, position)
	}
	s.rows += len(block.Rows)
	return nil, s.account()
}

// findGroups returns the group id of each row, and adds the groups that are new.
func (s *aggregateWorker) findGroups(w *workspace, p *partialTable, columns []record.Column, rows []uint32) []uint32 {
	fields := w.vectors(columns[:p.width], rows)
	joined := keys.Join(&w.Arena, fields, len(rows))
	if s.clock != nil {
		joined = s.inPanes(&w.Arena, joined, w.Vector(columns[len(columns)-1], rows))
	}
	ids, inserted := p.keys.Add(&w.Arena, joined)
	if len(inserted) > 0 {
		p.grow()
	}
	for c, field := range fields {
		for _, i := range inserted {
			p.typesOf(ids[i])[c] = keys.TypeOf(field.At(int(i)))
		}
	}
	return ids
}

// A codeCache has the group for each combination of the codes of the key fields.
type codeCache struct {
	sets []codeSet
	ids  []uint32 // keys.Missing where it is not known yet
}

// findCodedGroups is findGroups. If all key fields have codes, as is also so where there
// are none, it looks each combination of their codes up only once.
func (s *aggregateWorker) findCodedGroups(w *workspace, p *partialTable, columns []record.Column, rows []uint32) []uint32 {
	if s.clock != nil {
		return s.findGroups(w, p, columns, rows)
	}
	codes, sets, combinations := combineCodes(&w.Arena, columns[:p.width], rows)
	if codes == nil {
		return s.findGroups(w, p, columns, rows)
	}
	cache := &p.codes
	if cache.ids == nil || !slices.Equal(cache.sets, sets) {
		*cache = codeCache{sets, slices.Grow(cache.ids[:0], combinations)[:combinations]}
		record.Fill(cache.ids, keys.Missing)
	}
	ids, known, highest := w.Rows.Take(len(codes)), cache.ids, uint32(0)
	for i, code := range codes {
		ids[i], highest = known[code], max(highest, known[code])
	}
	if highest != keys.Missing {
		return ids
	}
	firsts := w.Rows.Take(len(rows))[:0]
	for i, code := range codes {
		if cache.ids[code] == keys.Missing {
			cache.ids[code], firsts = 0, append(firsts, uint32(i))
		}
	}
	for k, id := range s.findGroups(w, p, columns, record.Pick(&w.Rows, rows, firsts)) {
		cache.ids[codes[firsts[k]]] = id
	}
	return record.Pick(&w.Rows, cache.ids, codes)
}
