package format

import (
	"strings"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

func (p *plan) newWriter(a *record.Arena) rowWriter {
	switch {
	case p.format == Table:
		return tableWriter{p.shape.table, p.gather(a)}
	case hasColumns(p.format):
		return newCSVWriter(p.format, p.gather(a))
	case p.format == Lines && p.Objects == nil:
		return lineWriter(p.Columns[0].Gather(a, p.Rows))
	}
	return p.NewJSONWriter(a, p.Rows)
}

type lineWriter []record.Value

func (w lineWriter) Append(dst []byte, i int) []byte { return w[i].AppendText(dst) }

var (
	needQuotesInCSV = simd.NewSet("\",\r\n")
	needQuotesInTSV = simd.NewSet("\"\t\r\n")
)

type csvWriter struct {
	columns     [][]record.Value
	delimiter   byte
	needQuotes  *simd.Set
	harmless    record.Traits // text with these needs no quotes
	spreadsheet bool
}

func newCSVWriter(format string, columns [][]record.Value) *csvWriter {
	if format == TSV {
		return &csvWriter{columns: columns, delimiter: '\t', needQuotes: needQuotesInTSV, harmless: record.Plain}
	}
	return &csvWriter{columns, ',', needQuotesInCSV, record.Plain | record.NoComma, format == Spreadsheet}
}

func (w *csvWriter) Append(dst []byte, i int) []byte {
	start := len(dst)
	for c, column := range w.columns {
		if c > 0 {
			dst = append(dst, w.delimiter)
		}
		switch v := &column[i]; {
		case v.IsText() && v.Traits()&w.harmless == w.harmless && !w.spreadsheet && !padded(v.Text()):
			dst = unchecked.Append(dst, v.Text())
		case v.IsText():
			dst = w.appendText(dst, v.Text(), v.Traits())
		case v.Kind() == record.JSON || v.Kind() == record.List:
			dst = w.appendText(dst, v.String(), 0)
		default:
			dst = v.AppendText(dst)
		}
	}
	if len(dst) == start {
		return append(dst, `""`...) // an empty line would be no record
	}
	return dst
}

func (w *csvWriter) appendText(dst []byte, text string, traits record.Traits) []byte {
	if text == "" {
		return dst
	}
	if w.spreadsheet && runsAsFormula(text) {
		text = "'" + text
	}
	quote := padded(text)
	if traits&w.harmless != w.harmless {
		for i := 0; i < len(text) && !quote; i++ {
			quote = w.needQuotes.Has(text[i])
		}
	}
	if !quote {
		return unchecked.Append(dst, text)
	}
	dst = append(dst, '"')
	for {
		before, after, found := strings.Cut(text, `"`)
		if dst = append(append(dst, before...), '"'); !found {
			return dst
		}
		dst, text = append(dst, '"'), after
	}
}

// padded text needs quotes, because readers drop the spaces around a cell that has none.
func padded(text string) bool { return text != "" && (text[0] <= ' ' || text[len(text)-1] <= ' ') }

// runsAsFormula reports whether a spreadsheet would compute text, not show it.
func runsAsFormula(text string) bool {
	trimmed := strings.TrimSpace(text)
	return text[0] == '\t' || text[0] == '\r' ||
		strings.IndexAny(trimmed, "=+-@＝＋－＠") == 0 && record.PossibleMarks(trimmed) == 0
}
