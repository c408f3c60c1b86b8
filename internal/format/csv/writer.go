package csv

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

var (
	needQuotesInCSV = simd.NewSet("\",\r\n\\")
	needQuotesInTSV = simd.NewSet("\"\t\r\n\\")
)

// A Writer is the format.RowWriter for CSV, TSV and spreadsheets.
type Writer struct {
	joiner      simd.Joiner
	delimiter   byte
	needQuotes  *simd.Set
	safeTraits  record.Traits // text with these traits needs no quotes
	spreadsheet bool
	broken      bool // a cell of a TSV file has a line break
}

// NewWriter returns a writer for some rows of the given columns.
func NewWriter(a *record.Arena, formatName string, columns []record.Column, rows []uint32) *Writer {
	w := &Writer{delimiter: ',', needQuotes: needQuotesInCSV, safeTraits: record.Plain | record.NoComma, spreadsheet: formatName == format.Spreadsheet}
	if formatName == format.TSV {
		w = &Writer{delimiter: '\t', needQuotes: needQuotesInTSV, safeTraits: record.Plain}
	}
	if len(columns) == 0 {
		columns = []record.Column{record.Constant{}}
	}
	before := ""
	for _, column := range columns {
		cells := a.Render(column, rows, func(v *record.Vector) []string { return w.render(a, v) })
		if len(columns) == 1 && slices.Contains(cells, "") { // a reader would skip an empty line
			cells = slices.Clone(cells)
			for i := range cells {
				cells[i] = cmp.Or(cells[i], `""`)
			}
		}
		w.joiner.Add(before, cells)
		before = string(w.delimiter)
	}
	w.joiner.Add("\n", nil)
	return w
}

// Header returns the line that names some columns.
func Header(formatName string, names []string) string {
	columns, first := make([]record.Column, len(names)), []uint32{0}
	for i, name := range names {
		columns[i] = record.Constant{Value: record.NewText(name, 0)}
	}
	return string(NewWriter(new(record.Arena), formatName, columns, first).AppendLines(nil, first))
}

// render returns values as cells.
func (w *Writer) render(a *record.Arena, v *record.Vector) []string {
	cells, shared := v.AsTexts(a, w.appendValue), true
	if !v.IsText() {
		return cells
	}
	safe, traits := w.safeTraits, v.Traits[:len(v.Texts)]
	for i, text := range v.Texts {
		if text == "" || traits[i]&safe == safe && !padded(text) && !w.spreadsheet {
			continue
		}
		if shared {
			cells, shared = append(a.Texts.Take(len(cells))[:0], cells...), false
		}
		cells[i] = a.Keep(w.appendValue(a.Buffer(), v.At(i)))
	}
	return cells
}

// AppendLines implements format.RowWriter.
func (w *Writer) AppendLines(dst []byte, indexes []uint32) []byte {
	if !w.broken {
		return w.joiner.Append(dst, indexes)
	}
	for one := range slices.Chunk(indexes, 1) {
		start := len(dst)
		dst = w.joiner.Append(dst, one)
		if row := dst[:len(dst)-1]; bytes.ContainsAny(row[start:], "\r\n") {
			dst = append(quoteIfDoubtful(row, start), '\n')
		}
	}
	return dst
}

func (w *Writer) appendValue(dst []byte, v record.Value) []byte {
	switch {
	case v.IsBinary():
		return w.appendText(dst, string(v.AppendBase64(nil)), w.safeTraits)
	case v.IsText():
		return w.appendText(dst, v.Text(), v.Traits())
	case v.Kind() == record.JSON || v.Kind() == record.List:
		return w.appendText(dst, v.String(), 0)
	}
	return v.AppendText(dst)
}

func (w *Writer) appendText(dst []byte, text string, traits record.Traits) []byte {
	if text == "" {
		return dst
	}
	if w.spreadsheet && runsAsFormula(text) {
		text = "'" + text
	}
	quote := padded(text)
	if traits&record.Plain != 0 {
		quote = quote || traits&w.safeTraits != w.safeTraits && strings.IndexByte(text, ',') >= 0
	} else {
		for i, checked := 0, false; i < len(text) && !quote; i++ {
			switch c := text[i]; {
			case !w.needQuotes.Has(c):
			case c != '\\':
				quote = true
			case !checked:
				quote, checked = w.mayPassForDump(text), true
			}
		}
	}
	if !quote {
		return unchecked.Append(dst, text)
	}
	w.broken = w.broken || w.delimiter == '\t' && strings.ContainsAny(text, "\r\n")
	dst = append(dst, '"')
	for {
		before, after, found := strings.Cut(text, `"`)
		dst = append(append(dst, before...), '"')
		if !found {
			return dst
		}
		dst, text = append(dst, '"'), after
	}
}

// mayPassForDump reports whether a reader could take the backslashes in a bare cell for escapes.
func (w *Writer) mayPassForDump(text string) bool {
	return text == escapedNull || text == `\.` || w.delimiter == '\t' && looksEscaped(text)
}

var tabSeparated = dialect{Grammar: format.Grammar{Format: format.TSV, Delimiter: '\t', Quote: '"'}}

// quoteIfDoubtful puts quotes around all cells of the TSV row from start on, if its lines
// could otherwise pass for rows with stray quotes.
func quoteIfDoubtful(dst []byte, start int) []byte {
	ends, _ := tabSeparated.split(nil, unchecked.String(dst[start:]), 0, flow.AtEOF)
	if !tabSeparated.mayBeStrayQuotes(unchecked.String(dst[start:]), 0, ends) {
		return dst
	}
	text, from := string(dst[start:]), uint32(0)
	dst = dst[:start]
	for _, to := range ends {
		if cell := text[from:to]; isQuoted(cell) {
			dst = append(dst, cell...)
		} else {
			dst = append(append(append(dst, '"'), cell...), '"')
		}
		dst, from = append(dst, '\t'), to+1
	}
	return dst[:len(dst)-1]
}

// padded reports whether text starts or ends with white space. Such text needs quotes,
// because readers trim unquoted cells.
func padded(text string) bool { return text != "" && (text[0] <= ' ' || text[len(text)-1] <= ' ') }

// runsAsFormula reports whether a spreadsheet would evaluate text as a formula.
func runsAsFormula(text string) bool {
	trimmed := strings.TrimSpace(text)
	return text[0] == '\t' || text[0] == '\r' ||
		strings.IndexAny(trimmed, "=+-@＝＋－＠") == 0 && record.PossibleMarks(trimmed) == 0
}
