package csv

import "github.com/streamer/streamer/internal/query/record"

// spellings returns how each column spells numbers and dates. A column that gives no
// evidence follows the other columns.
func spellings(rows []sampleRow, width int, delimiter byte) []byte {
	columns := make([]byte, width)
	var all record.Traits
	for _, row := range rows {
		for i, cell := range row.cells[:min(width, len(row.cells))] {
			shown := spellingOf(cell)
			columns[i], all = columns[i]|byte(shown), all|shown
		}
	}
	if delimiter == ';' && all&record.DecimalMarks == 0 {
		all |= record.DecimalMarks // in files with semicolons, 1.234 often means 1234
	}
	if all == 0 {
		return nil
	}
	for i := range columns {
		for _, question := range [...]record.Traits{record.DecimalMarks, record.DateOrders} {
			if columns[i]&byte(question) == 0 {
				columns[i] |= byte(all & question)
			}
		}
	}
	return columns
}

// spellingOf returns the decimal mark or date order that a cell must have, or 0 if it is
// ambiguous.
func spellingOf(cell string) record.Traits {
	if len(cell) < 3 {
		return 0
	}
	// This runs for every cell of a small file, so only a sign counts as a currency here.
	if first, last := cell[0], cell[len(cell)-1]; first-'0' > 'z'-'0' || last-'0' > 'z'-'0' || cell[1] == '$' {
		cell = record.PlainAmount(cell)
	}
	if len(cell) < 3 || cell[0] > '9' {
		return 0
	}
	firstMark := 1
	for firstMark < len(cell) && cell[firstMark]-'0' <= 9 {
		firstMark++
	}
	if firstMark == len(cell) {
		return 0
	}
	if mark := cell[firstMark]; mark == '/' || mark == '-' {
		if firstMark > 2 {
			return 0
		}
		if orders := record.PossibleOrders(cell); orders != record.DateOrders {
			return orders
		}
	} else if marks := record.PossibleMarks(cell); marks != record.DecimalMarks {
		return marks
	}
	return 0
}
