package csv

import (
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// This file finds the rows that sum up the rows above them, as reports have between their
// groups. A row is judged by itself, so that the result does not depend on where a run starts.

// keyColumns is how many of the first columns may hold a subtotal's label.
const keyColumns = 4

var (
	subtotalWords = []string{"subtotal", "subtotals", "sub total", "sub-total", "zwischensumme", "sous-total", "小計", "小计"}
	// groupTotalSuffixes follow the name of a group, as spreadsheets write it in "East Total".
	groupTotalSuffixes = []string{" total", " totals", " subtotal", " sub-total", " ergebnis", " summe"}
)

// mayBeTotal is a quick test of a cell's first and last four bytes, inside any quotes. It is
// true of all labels of subtotals.
func mayBeTotal(cell string) bool {
	if len(cell) > 5 && cell[0] == '"' {
		cell = cell[1 : len(cell)-1]
	}
	if len(cell) < 4 {
		return false
	}
	return boundsTotal(lowerQuad(cell), lowerQuad(cell[len(cell)-4:]))
}

// boundsTotal is mayBeTotal for the lowerQuads at a cell's ends.
func boundsTotal(first, last uint32) bool {
	return totalStarts[first*quadHash>>26] == first || totalEnds[last*quadHash>>26] == last
}

const lowerCase = 0x20202020

func lowerQuad(text string) uint32 {
	_ = text[3]
	return uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24 | lowerCase
}

// quadHash gives each of the texts below a slot of its own.
const quadHash = 0xcd613e31

var (
	totalStarts = quadTable("tota", "subt", "sub ", "sub-", "sous", "summ", "gesa", "zwis", "итого", "Итого", "小計", "小计", "合計", "合计")
	totalEnds   = quadTable("otal", "tals", "tal:", "bnis", "umme", "al *", "l **", " ***")
)

func quadTable(texts ...string) (table [64]uint32) {
	for _, text := range texts {
		table[lowerQuad(text)*quadHash>>26] = lowerQuad(text)
	}
	return table
}

// isSubtotal reports whether a row has a subtotal's label or gap, and then only numbers.
func (d *dialect) isSubtotal(cells []string) bool {
	if gap := d.SubtotalGap - 1; gap >= 0 && gap < len(cells) && record.IsNullWord(cells[gap]) && onlyNumbers(cells[gap+1:]) {
		return true
	}
	// A single gap is more likely a missing value.
	if endsWithLabel(cells) || bits.OnesCount32(d.TotalGaps) > 1 && d.isBareTotal(cells) && cells[0] == "" {
		return true
	}
	for i, cell := range cells {
		if isLabelled(cells[i:]) {
			return true
		}
		if cell != "" && (!d.LateLabels || i+1 >= keyColumns) {
			break
		}
	}
	return false
}

// isLabelled reports whether cells are the label of a subtotal and its numbers.
func isLabelled(cells []string) bool {
	if !mayBeTotal(cells[0]) {
		return false
	}
	label, rest := strings.Trim(cells[0], ":* "), cells[1:]
	hasGaps := slices.Contains(rest, "")
	switch {
	case label == "" || len(rest) == 0:
		return false
	case startsWithWord(label, subtotalWords) || hasGaps && isTotalLabel(label):
		return onlyNumbers(rest) || onlyNumbers(rest[1:]) // the group's name may follow
	case isTotalLabel(cells[0]) || slices.ContainsFunc(groupTotalSuffixes, func(suffix string) bool { return hasSuffixFold(label, suffix) }):
		return onlyNumbers(rest)
	}
	// Total East is a label only where it lacks something that Total Recall would have.
	return hasGaps && startsWithWord(label, []string{"total", "totals", "summe", "gesamt"}) && onlyNumbers(rest)
}

// endsWithLabel reports whether cells are the numbers of a subtotal and then its label.
func endsWithLabel(cells []string) bool {
	last := len(cells) - 1
	for last > 0 && cells[last] == "" {
		last--
	}
	return last > 0 && mayBeTotal(cells[last]) && isLabelled(slices.Concat(cells[last:last+1], cells[:last]))
}

// endsLikeTotal is the half of mayBeTotal that looks at the last four bytes.
func endsLikeTotal(text string) bool {
	return len(text) >= 4 && boundsTotal(1, lowerQuad(text[len(text)-4:]))
}

// mayHaveLastLabel reports whether a row of text may end with a subtotal's label. stops has the
// positions of its line ends and quotes.
func (c *syntax) mayHaveLastLabel(text string, stops []uint32) bool {
	return c.findsSubtotals && c.LastLabels && slices.ContainsFunc(stops, func(stop uint32) bool { return endsLikeTotal(text[:stop]) })
}

func hasSuffixFold(text, suffix string) bool {
	return len(text) >= len(suffix) && strings.EqualFold(text[len(text)-len(suffix):], suffix)
}

// onlyNumbers reports whether there are numbers, and otherwise only empty cells.
func onlyNumbers(cells []string) (found bool) {
	for _, cell := range cells {
		switch typeOf(strings.TrimSuffix(cell, "%")) {
		case numberCell:
			found = true
		case textCell, timeCell:
			return false
		}
	}
	return found
}

// holdsSubtotal is isSubtotal for a row that has only been split.
func (c *syntax) holdsSubtotal(text string, start int, ends []uint32) bool {
	s := c.scanner
	first := c.cell(&s.arena, text[start:ends[0]])
	labelLast := c.LastLabels && endsLikeTotal(strings.TrimSuffix(text[start:ends[len(ends)-1]], `"`))
	if first != "" && !c.judgesEachRow && !mayBeTotal(first) && !labelLast {
		return false
	}
	s.texts = c.appendCells(s.texts[:0], &s.arena, text, start, ends)
	return c.isSubtotal(s.texts)
}

// findSubtotals notes the subtotals that a row's first cell does not show.
func findSubtotals(d *format.Dialect, data []sampleRow) {
	d.LastLabels = len(data) > 0 && hasNameLast(data[0].cells)
	for _, row := range data {
		d.LateLabels = d.LateLabels || row.cells[0] != "" && endsWithLabel(row.cells)
		for i := 1; i < min(len(row.cells)-1, keyColumns); i++ {
			d.LateLabels = d.LateLabels || row.cells[0] != "" && isLabelled(row.cells[i:])
		}
	}
	for column := min(len(d.Columns)-1, keyColumns) - 1; column >= 0 && d.SubtotalGap == 0; column-- {
		if gapsAreSubtotals(data, column) {
			d.SubtotalGap = column + 1
		}
	}
}

// hasNameLast reports whether a row ends with a text, and has only numbers before it or starts with an amount.
func hasNameLast(cells []string) bool {
	last := len(cells) - 1
	return typeOf(cells[0]) == numberCell && typeOf(cells[last]) == textCell && (strings.ContainsAny(cells[0], ".,") || onlyNumbers(cells[:last]))
}

// gapsAreSubtotals reports whether the rows with nothing in a column have the sums of the rows
// above them, as from SQL's ROLLUP. One match of small numbers may be chance.
func gapsAreSubtotals(data []sampleRow, column int) bool {
	isGap := func(r sampleRow) bool { return column < len(r.cells) && record.IsNullWord(r.cells[column]) }
	start, evidence := 0, 0
	for i, row := range data {
		if !isGap(row) {
			continue
		}
		group := data[start:i]
		start = i + 1
		if len(group) == 0 && i > 0 {
			continue // the total of several groups
		}
		total := matchingSum(group, row.cells, column+1)
		switch {
		case total == "" || !onlyNumbers(row.cells[column+1:]):
			return false
		case len(group) > 1 && i < len(data)-1:
			evidence += len(total)
		}
	}
	return evidence > 1
}

// matchingSum returns a cell, from a column on, that holds the sum of that column in some rows, or "".
func matchingSum(rows []sampleRow, totals []string, from int) string {
	for column := from; column < len(totals); column++ {
		total, sum := roughly(totals[column]), 0.0
		if total == 0 {
			continue
		}
		for _, row := range rows {
			if column < len(row.cells) {
				sum += roughly(row.cells[column])
			}
		}
		if math.Abs(sum-total) <= 1e-9*math.Abs(total) {
			return totals[column]
		}
	}
	return ""
}
