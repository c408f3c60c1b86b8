package csv

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// maxFooter is how many rows at the end of a file are examined.
const maxFooter = 10

// A rowKind is what a row would be if it came last.
type rowKind uint8

const (
	dataRow rowKind = iota
	// An endMarker is what a program prints after its rows. It is skipped.
	endMarker
	// A suspectRow may be data or a footer. It is a bad record.
	suspectRow
)

var (
	// The row counts of sqlcmd, psql, SQL*Plus, Beeline, MySQL and Db2, and the last line of SSMS.
	rowCount = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(\(\d+ (rows?|row\(s\))( affected)?\)|\d+ (rows?|record\(s\)) (selected|in set)\.?( \(.*\))?|Completion time: \S+)$`)
	})

	// totalLabels are whole cells, and totalPrefixes start one.
	totalLabels = []string{
		"total", "totals", "grand total", "grand totals", "subtotal", "sub total", "sub-total", "sum", "overall", "overall total", "report total",
		"summe", "gesamt", "gesamtsumme", "gesamtergebnis", "insgesamt", "totale", "totaal", "totalt", "totales", "total général", "total general",
		"total geral", "somme", "suma", "razem", "итого", "всего", "合計", "合计", "总计",
	}
	totalPrefixes = []string{"total:", "totals:", "total (", "total - ", "total for ", "total amount", "total rows", "total records", "total count"}
	// trailerWords start a row that has too few cells.
	trailerWords = []string{
		"end", "eof", "trailer", "trl", "footer", "total", "totals", "generated", "exported", "printed", "report", "source", "note", "notes",
		"copyright", "©", "count", "rows", "records", "row count", "record count", "page",
	}
)

// CheckFooter implements format.FooterChecker. Until the file ends, the rows that may be
// its footer are left for the next run, since a row of data may yet follow them.
func (c *syntax) CheckFooter(r *format.Run, end flow.End) {
	if !c.FindsFooter {
		return
	}
	var suspects []format.Span
	footer := 0 // the option that would skip all suspects
	for fromEnd := range maxFooter {
		last, found := r.Last()
		if !found {
			break
		}
		cells := c.scanner.cellsOf(&c.dialect, r.Text[last.Start:last.End])
		kind := c.kindOf(cells, len(c.Columns))
		if c.scanner.Options.Subtotals == format.Skip && (c.isSubtotal(cells) || kind == suspectRow && (c.isBareTotal(cells) || hasLateTotalLabel(cells))) {
			kind = endMarker
		}
		if kind == dataRow {
			break
		}
		r.LeaveLast(end)
		if kind == suspectRow && end == flow.AtEOF {
			suspects = append(suspects, last)
			footer = c.scanner.Options.Footer + fromEnd + 1
		}
	}
	for _, suspect := range slices.Backward(suspects) {
		cause := option.Errorf("the row looks like a total or a footer: skip the end of each file with --footer %d, or use --footer 0 if it is data", footer)
		r.Bad = append(r.Bad, format.BadRecord{Span: suspect, Cause: cause})
	}
}

// cellsOf returns the cells of one row, or nil if it is malformed. They last until the next call.
func (s *Scanner) cellsOf(d *dialect, text string) []string {
	var found row
	s.cells, found = d.split(s.cells[:0], text, 0, flow.AtEOF)
	if found.fault != nil {
		return nil
	}
	s.texts = d.appendCells(s.texts[:0], &s.arena, text, 0, s.cells)
	return s.texts
}

// kindOf classifies a row of a table with the given number of columns.
func (d *dialect) kindOf(cells []string, width int) rowKind {
	first := slices.IndexFunc(cells, func(cell string) bool { return !isPlaceholder(cell) })
	if first < 0 {
		if isRule(cells, nil) {
			return endMarker
		}
		return dataRow
	}
	label, rest := cells[first], cells[first+1:]
	alone := countFilled(cells) == 1
	switch {
	case alone && isEndMarker(label):
		return endMarker
	case isTotalLabel(label) && (slices.ContainsFunc(rest, hasDigit) || width > 1 && alone && first == 0):
		return suspectRow
	case hasLateTotalLabel(cells):
		return suspectRow
	case len(cells) < width && (startsWithWord(label, trailerWords) || alone && len(strings.Fields(label)) > 3):
		return suspectRow
	case alone && first == 0 && width > 2 && strings.Contains(label, " ") && startsWithWord(label, trailerWords): // a spreadsheet has filled the row up
		return suspectRow
	case d.isBareTotal(cells):
		return suspectRow
	}
	return dataRow
}

// hasLateTotalLabel reports whether a row has only numbers, and a total's label after some of them.
func hasLateTotalLabel(cells []string) bool {
	label := slices.IndexFunc(cells, func(cell string) bool { return mayBeTotal(cell) && isTotalLabel(cell) })
	return label > 0 && onlyNumbers(slices.Concat(cells[:label], cells[label+1:]))
}

func isEndMarker(cell string) bool {
	const dosEnd = "\x1a"
	mayCount := (cell[0] == '(' || cell[0]-'0' <= 9) && strings.Contains(cell, " r") || strings.HasPrefix(cell, "Completion")
	return cell == `\.` || cell == dosEnd || cell == "```" || mayCount && rowCount().MatchString(cell)
}

func isPlaceholder(cell string) bool {
	return cell == "" || (cell[0] == '-' || cell[0] == '=' || cell[0] == '+' || cell[0] == ':') && strings.Trim(cell, "-=+: ") == ""
}

// isRule reports whether a row is a line of dashes, as under the header of sqlcmd or psql. Two
// dashes more often stand for a missing value, unless they are as wide as the names above them.
func isRule(cells, above []string) bool {
	underlines := slices.EqualFunc(cells, above, func(cell, name string) bool { return len(cell) == len(name) })
	return len(cells) > 0 && isPlaceholder(cells[0]) && !slices.ContainsFunc(cells, func(cell string) bool { return !isPlaceholder(cell) }) &&
		slices.ContainsFunc(cells, func(cell string) bool {
			return strings.Contains(cell, "---") || underlines && cell == "--" || strings.Contains(cell, "===")
		})
}

func hasDigit(cell string) bool { return strings.ContainsAny(cell, "0123456789") }

func isTotalLabel(cell string) bool {
	if cell[0]-'0' <= 9 {
		return false
	}
	bare := strings.Trim(cell, ":* ")
	return slices.ContainsFunc(totalLabels, func(label string) bool { return len(label) == len(bare) && strings.EqualFold(label, bare) }) ||
		slices.ContainsFunc(totalPrefixes, func(prefix string) bool { return hasPrefixFold(cell, prefix) })
}

func startsWithWord(cell string, words []string) bool {
	cell = strings.TrimLeft(cell, "*-=#<[ ")
	return slices.ContainsFunc(words, func(word string) bool {
		return hasPrefixFold(cell, word) && (len(cell) == len(word) || cell[len(word)]|0x20-'a' >= 26)
	})
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// isBareTotal reports whether a row has nothing in the columns of TotalGaps, and otherwise only numbers.
func (d *dialect) isBareTotal(cells []string) bool {
	return d.TotalGaps != 0 && filledColumns(cells)&d.TotalGaps == 0 && onlyNumbers(cells)
}

// filledColumns returns a bit for each of the first 32 cells that is not empty or null.
func filledColumns(cells []string) (columns uint32) {
	for i, cell := range cells[:min(len(cells), 32)] {
		if !record.IsNullWord(cell) {
			columns |= 1 << i
		}
	}
	return columns
}

// dropFooter removes the rows at the end of a sample that should not count as evidence.
func (s *sample) dropFooter(o *format.Options) {
	rows := len(s.rows)
	if o.Footer > 0 && s.complete {
		rows = max(rows-o.Footer, min(rows, 1))
	}
	for !o.NoFooter && rows > 1 && s.kindOf(s.rows[rows-1].cells, s.width) != dataRow {
		rows--
	}
	if rows < len(s.rows) {
		s.rows = s.rows[:rows]
		s.measure()
	}
}

// totalGaps returns a file's Dialect.TotalGaps. If the rows are the whole file, the last one must
// have the sums of the others. In a longer file it is enough that they all have labels.
func totalGaps(data []sampleRow, whole bool) uint32 {
	const fewest = 3
	if len(data) <= fewest {
		return 0
	}
	above, last := data[:len(data)-1], data[len(data)-1].cells
	switch {
	case !whole:
		return labelColumns(above)
	case slices.ContainsFunc(last, record.IsNullWord) && onlyNumbers(last) && matchingSum(above, last, 0) != "":
		return labelColumns(above) &^ filledColumns(last)
	}
	return 0
}

// labelColumns returns a bit for each column that all rows fill, and that nobody would add up:
// texts, times, and a first column of ids. Among only numbers, the first column stands in for those.
func labelColumns(rows []sampleRow) (labels uint32) {
	first := rows[0].cells
	for i, cell := range first[:min(len(first), 32)] {
		if typeOf(cell) != numberCell {
			labels |= 1 << i
		}
	}
	for _, row := range rows {
		labels &= filledColumns(row.cells)
	}
	hasGap := slices.ContainsFunc(rows, func(r sampleRow) bool { return record.IsNullWord(r.cells[0]) })
	if len(first) > 1 && !hasGap && (labels == 0 || startWithIDs(rows)) {
		labels |= 1
	}
	return labels
}

// startWithIDs reports whether the first cells of rows are whole numbers that never decrease.
func startWithIDs(rows []sampleRow) bool {
	last := 0
	for _, row := range rows {
		id, err := strconv.Atoi(row.cells[0])
		if err != nil || id < last {
			return false
		}
		last = id
	}
	return true
}

// roughly returns a cell's number, or 0.
func roughly(cell string) float64 {
	if number := (record.Locale{Spelling: record.DecimalPoint}).Number(record.NewCell(cell, 0)); number.IsNumber() {
		return number.Float()
	}
	return 0
}
