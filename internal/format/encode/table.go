package encode

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"

	"github.com/streamer/streamer/internal/query/record"
)

// The widths at which cells are cut. The last column may be wider, since none follows it.
const (
	widestCell     = 60
	widestLastCell = 500
	gutter         = "  "
)

// display measures the width of text on a terminal, independently of the locale.
var display = &runewidth.Condition{StrictEmojiNeutral: true}

// A tableColumn is aligned to the right if it has numbers and no other text.
type tableColumn struct {
	width         int
	numbers, text bool
}

func (c tableColumn) right() bool { return c.numbers && !c.text }

// visible returns text as a cell shows it: with control characters escaped, and cut if it
// is too wide.
func visible(text string, last bool) string {
	widest := widestCell
	if last {
		widest = widestLastCell
	}
	var shown strings.Builder
	for text != "" {
		if shown.Len() > 16*widest { // limit text that consists of zero-width characters
			shown.WriteString("…")
			break
		}
		char, size := utf8.DecodeRuneInString(text)
		hidden := unicode.In(char, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
		if hidden || char == utf8.RuneError && size == 1 {
			shown.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		} else {
			shown.WriteString(text[:size])
		}
		text = text[size:]
	}
	return display.Truncate(shown.String(), widest, "…")
}

// fitted returns a layout whose columns are wide enough for blocks. It returns s itself if
// s is finished and wide enough.
func (s *outputLayout) fitted(blocks []outputBlock, finished bool) *outputLayout {
	var arena record.Arena
	names := s.columns.Names()
	table, grown := make([]tableColumn, len(names)), !finished
	copy(table, s.table)
	for c, name := range names {
		column, last := &table[c], c == len(names)-1
		column.width = max(column.width, display.StringWidth(visible(name, false)), 1)
		for i := range blocks {
			arena.Reset()
			for _, v := range blocks[i].column(c).Gather(&arena, blocks[i].Rows) {
				if text := arena.Text(v); text != "" {
					number := record.PossibleMarks(text) != 0
					column.numbers, column.text = column.numbers || number, column.text || !number && !record.IsNullWord(text)
					column.width = max(column.width, display.StringWidth(visible(text, false)))
				}
			}
		}
		grown = grown || column.width > s.table[c].width && (!last || column.right())
	}
	if !grown {
		return s
	}
	fitted := *s
	fitted.table = table
	return &fitted
}

func (s *outputLayout) heading() string {
	rules := make([]string, len(s.table))
	for c, column := range s.table {
		rules[c] = strings.Repeat("-", column.width)
	}
	return string(tableWriter{s.table, headerRow(s.columns.Names())}.appendRow(nil, 0)) + "\n" + strings.Join(rules, gutter) + "\n"
}

type tableWriter struct {
	table   []tableColumn
	columns []*record.Vector
}

func (w tableWriter) AppendLines(dst []byte, indexes []uint32) []byte {
	for _, i := range indexes {
		dst = append(w.appendRow(dst, int(i)), '\n')
	}
	return dst
}

func (w tableWriter) appendRow(dst []byte, i int) []byte {
	padding := 0 // pending spaces, which are dropped at the end of the line
	for c, column := range w.table {
		cell := visible(w.columns[c].At(i).String(), c == len(w.table)-1)
		spare := max(column.width-display.StringWidth(cell), 0)
		if column.right() {
			padding, spare = padding+spare, 0
		}
		if cell != "" {
			dst, padding = append(append(dst, slices.Repeat([]byte{' '}, padding)...), cell...), 0
		}
		padding += spare + len(gutter)
	}
	return dst
}
