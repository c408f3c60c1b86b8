package steps

import (
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// A repeated row takes over 100 bytes, which is many times the text of a small element. So a
// long JSON array becomes many blocks that share one set of repeated rows, and its elements stay
// text until a step reads them.
const (
	longArray     = 256 << 10 // in bytes
	blockElements = 1024
)

// explodeArray appends the blocks for one row, whose list is the given JSON array.
func (e *exploder) explodeArray(w *workspace, block record.Block, row uint32, array string, out []record.Block) []record.Block {
	element, parents := e.list.TypeIn(&block).Element(), w.Rows.Take(blockElements)
	record.Fill(parents, row)
	repeated := block.Repeat(&w.Arena, parents)
	rest := strings.TrimSpace(array[1 : len(array)-1])
	for first := 0; rest != ""; first += blockElements {
		column, count := arrayElements(rest), 0
		for ; count < blockElements && rest != ""; count++ {
			_, rest = cutElement(rest)
		}
		block = repeated
		block.Rows = block.Rows[:count]
		if block.Input != nil {
			block.Input = laterElements{block.Input, first}
		}
		e.stage.Stats.Records.Add(int64(count))
		out = append(out, e.setter.Apply(&w.Arena, block, record.Extracted(column, element)))
	}
	return out
}

// cutElement splits valid JSON values, with commas between them, after the first.
func cutElement(values string) (first, rest string) {
	depth := 0
	for i := 0; i < len(values); i++ {
		switch values[i] {
		case '"':
			for i++; values[i] != '"'; i++ {
				if values[i] == '\\' {
					i++
				}
			}
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case ',':
			if depth == 0 {
				return values[:i], values[i+1:]
			}
		}
	}
	return values, ""
}

// arrayElements is a column of JSON values with commas between them. Row i has the i-th.
type arrayElements string

func (c arrayElements) Gather(a *record.Arena, rows []uint32) []record.Value {
	return c.Vector(a, rows).Values(a)
}

func (c arrayElements) Vector(a *record.Arena, rows []uint32) *record.Vector {
	texts, element, rest, next := a.Texts.Take(len(rows)), "", string(c), uint32(0)
	for i, row := range rows {
		for ; next <= row; next++ {
			element, rest = cutElement(rest)
		}
		texts[i] = strings.TrimSpace(element)
	}
	return a.VectorFromJSON(texts)
}

// laterElements is the input of repeated rows that do not start with their list's first element.
type laterElements struct {
	record.Input
	first int
}

func (l laterElements) Trail(row uint32) flow.Trail {
	trail := record.TrailOf(l.Input, row)
	trail.Elements[len(trail.Elements)-1] += l.first
	return trail
}
