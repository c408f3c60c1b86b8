package steps

import (
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
)

// rawBlock returns the keys and results of some groups. The caller must set the columns before those.
func (p *compiledAggregation) rawBlock(a *record.Arena, r resultRows) record.Block {
	block := record.Block{Schema: p.raw, Format: r.format, Rows: a.Sequence(len(r.ids)), Columns: a.Columns.Take(len(p.raw.Names()))}
	vectors := p.keyVectors(a, r)
	for _, states := range r.states {
		vectors = append(vectors, aggregate.Results(a, states, r.ids))
	}
	for c, values := range vectors {
		block.Columns[len(block.Columns)-len(vectors)+c] = &record.Decoded{Rows: block.Rows, Values: values}
	}
	return block
}

func (p *compiledAggregation) keyVectors(a *record.Arena, r resultRows) (vectors []*record.Vector) {
	texts, keyTypes := make([][]string, r.width), make([][]keys.Type, r.width)
	for c := range texts {
		texts[c], keyTypes[c] = a.Texts.Take(len(r.ids)), make([]keys.Type, len(r.ids))
	}
	parts, windowed := make([]string, 0, r.width), p.windowed()
	for i, id := range r.ids {
		key := r.keys.Key(id)
		if windowed {
			_, key = keys.CutPrefix(key)
		}
		for c, text := range keys.Split(parts, key.Text(), r.width) {
			texts[c][i], keyTypes[c][i] = text, r.types[int(id)*r.width+c]
		}
	}
	for c := range texts {
		vectors = append(vectors, keys.Vector(a, texts[c], keyTypes[c]))
	}
	return vectors
}
