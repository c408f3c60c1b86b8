package format

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/streamer/streamer/internal/query/record"
)

// Headers are told from data by what their cells look like.

type look uint8

const (
	looksEmpty look = iota
	looksText
	looksNumber
	looksTime
)

func lookOf(cell string) look {
	if record.IsNullWord(cell) {
		return looksEmpty
	}
	if strings.IndexFunc(cell, unicode.IsDigit) < 0 {
		return looksText
	}
	if record.PossibleMarks(cell) != 0 {
		return looksNumber
	}
	if _, ok := (record.Locale{}).TryTime(record.NewCell(cell, 0)); ok {
		return looksTime
	}
	return looksText
}

func isValue(cell string) bool { return lookOf(cell) > looksText }

// below returns the next few cells under one.
func (s *sample) below(row, column int) (cells []string) {
	const enough = 10
	for _, next := range s.rows[row+1 : min(row+1+enough, len(s.rows))] {
		if column < len(next.cells) && next.cells[column] != "" {
			cells = append(cells, next.cells[column])
		}
	}
	return cells
}

// lookBelow returns the look that most of the cells under one have.
func (s *sample) lookBelow(row, column int) look {
	var counts [looksTime + 1]int
	for _, cell := range s.below(row, column) {
		counts[lookOf(cell)]++
	}
	counts[looksEmpty] = 0
	return look(slices.Index(counts[:], slices.Max(counts[:])))
}

// standsOut reports whether a row is all text above some column of numbers or times.
func (s *sample) standsOut(row int) bool {
	if slices.ContainsFunc(s.rows[row].cells, isValue) {
		return false
	}
	for column, cell := range s.rows[row].cells {
		if lookOf(cell) == looksText && s.lookBelow(row, column) > looksText {
			return true
		}
	}
	return false
}

// isData reports whether a row has numbers or times, is like the rows below it,
// and is not a header of years.
func (s *sample) isData(row int) bool {
	cells := s.rows[row].cells
	if !slices.ContainsFunc(cells, isValue) {
		return false
	}
	var years []int
	alike, unlike, onlyYears, yearsBelow := 0, 0, true, true
	for column, cell := range cells {
		own, below := lookOf(cell), s.lookBelow(row, column)
		if own != looksEmpty && below > looksText && own != below {
			unlike++
		} else if own > looksText {
			alike++
		}
		if isYear(cell) {
			year, _ := strconv.Atoi(cell)
			years = append(years, year)
			under := s.below(row, column)
			yearsBelow = yearsBelow && len(under) > 0 && !slices.ContainsFunc(under, func(cell string) bool { return !isYear(cell) })
		} else if own > looksText {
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
