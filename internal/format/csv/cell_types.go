package csv

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/streamer/streamer/internal/query/record"
)

// A cellType is what a cell appears to hold. A header is recognised because its
// cells have other types than those below it.
type cellType uint8

const (
	emptyCell cellType = iota
	textCell
	numberCell
	timeCell
)

func typeOf(cell string) cellType {
	if record.IsNullWord(cell) {
		return emptyCell
	}
	if strings.IndexFunc(cell, unicode.IsDigit) < 0 {
		return textCell
	}
	if record.PossibleMarks(record.PlainAmount(cell)) != 0 {
		return numberCell
	}
	if _, ok := (record.Locale{}).TryTime(record.NewCell(cell, 0)); ok {
		return timeCell
	}
	return textCell
}

// isNumberOrTime reports whether a cell holds a number or a time.
func isNumberOrTime(cell string) bool { return typeOf(cell) > textCell }

// below returns the first few non-empty cells under the given one.
func (s *sample) below(row, column int) (cells []string) {
	const enough = 10
	for _, next := range s.rows[row+1 : min(row+1+enough, len(s.rows))] {
		if column < len(next.cells) && next.cells[column] != "" {
			cells = append(cells, next.cells[column])
		}
	}
	return cells
}

// typeBelow returns the most common type of the cells under the given one.
func (s *sample) typeBelow(row, column int) cellType {
	var counts [timeCell + 1]int
	for _, cell := range s.below(row, column) {
		counts[typeOf(cell)]++
	}
	counts[emptyCell] = 0
	return cellType(slices.Index(counts[:], slices.Max(counts[:])))
}

// looksLikeHeader reports whether a row is all text, and is above at least one column of
// numbers or times.
func (s *sample) looksLikeHeader(row int) bool {
	if slices.ContainsFunc(s.rows[row].cells, isNumberOrTime) {
		return false
	}
	for column, cell := range s.rows[row].cells {
		if typeOf(cell) == textCell && s.typeBelow(row, column) > textCell {
			return true
		}
	}
	return false
}

// isData reports whether a row must be data: it has numbers or times like the rows below
// it, and is not a header such as Year,2000,2001.
func (s *sample) isData(row int) bool {
	cells := s.rows[row].cells
	if !slices.ContainsFunc(cells, isNumberOrTime) {
		return false
	}
	var years []int
	alike, unlike, onlyYears, yearsBelow := 0, 0, true, true
	for column, cell := range cells {
		own, below := typeOf(cell), s.typeBelow(row, column)
		if own != emptyCell && below > textCell && own != below {
			unlike++
		} else if own > textCell {
			alike++
		}
		if isYear(cell) {
			year, _ := strconv.Atoi(cell)
			years = append(years, year)
			under := s.below(row, column)
			yearsBelow = yearsBelow && len(under) > 0 && !slices.ContainsFunc(under, func(cell string) bool { return !isYear(cell) })
		} else if own > textCell {
			onlyYears = false
		}
	}
	consecutive := len(years) > 1 && slices.Max(years)-slices.Min(years) == len(years)-1
	// A first cell such as 2001 is more likely an id than a heading.
	return alike > unlike && (!onlyYears || !consecutive && (yearsBelow || isYear(cells[0])))
}

func isYear(cell string) bool {
	if len(cell) != 4 || cell[0]-'1' > 1 {
		return false
	}
	year, err := strconv.Atoi(cell)
	return err == nil && 1800 <= year && year <= 2100
}
