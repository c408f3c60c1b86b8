package simd

import (
	"slices"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// A Joiner makes rows of text from columns. The zero Joiner has no columns.
type Joiner struct {
	// pieces has the columns, and then the suffix as a piece without texts.
	pieces []piece
	// longLabel says that a label does not fit its piece's head.
	longLabel bool
}

// A piece is a column. The vector kernel relies on its layout.
type piece struct {
	head  [32]byte // the start of label
	label string
	texts []string
}

// Add adds a column whose texts each follow a label. All columns must have one length. The
// last call must give the end of each row as the label, and no texts.
func (j *Joiner) Add(label string, texts []string) {
	p := piece{label: label, texts: texts}
	j.longLabel = j.longLabel || copy(p.head[:], label) < len(label)
	if len(j.pieces) > 0 && texts != nil {
		p.texts = texts[:len(j.pieces[0].texts)]
	}
	j.pieces = append(j.pieces, p)
}

// Append appends the rows at some indexes.
func (j *Joiner) Append(dst []byte, rows []uint32) []byte {
	columns, suffix := j.pieces[:len(j.pieces)-1], j.pieces[len(j.pieces)-1].label
	vector := Vector && !j.longLabel && len(columns) > 0 && len(rows) > 1 && int(slices.Max(rows)) < len(columns[0].texts)
	for i := 0; i < len(rows); i++ {
		if vector {
			size, done := joinVector(dst[len(dst):cap(dst)], j.pieces, rows[i:])
			dst, i = dst[:len(dst)+size], i+done
			if i == len(rows) {
				break
			}
		}
		for c := range columns {
			dst = unchecked.Append(unchecked.Append(dst, columns[c].label), columns[c].texts[rows[i]])
		}
		dst = unchecked.Append(dst, suffix)
	}
	return dst
}
