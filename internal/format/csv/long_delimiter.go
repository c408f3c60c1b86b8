package csv

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/format"
)

const symbolBytes = "|~^*#@!:;<>=$%&+"

// delimiterSymbols are what people make delimiters of, such as ~|~ and ||.
var delimiterSymbols = simd.NewSet(symbolBytes)

// tryLongDelimiter replaces best if the rows are split by several symbols. It fails if they
// seem to be, and yet cannot be read so.
func tryLongDelimiter(best, trial *sample, d dialect, text string, end flow.End, o *format.Options) error {
	if len(best.rows) == 0 {
		return nil
	}
	read := func(delimiter string) bool {
		d.setDelimiter(delimiter)
		trial.readBest(d, text, end, o)
		trial.dropFooter(o)
		return trial.isTable() && trial.matching >= min(2, len(trial.rows))
	}
	if wrapped := best.wrappedDelimiter(); wrapped != "" {
		if !read(wrapped) || trial.hasUnsplit(best.delimiter()) {
			return option.Errorf("the delimiter seems to be %q, but not between all cells: choose with --delimiter '%s' or --delimiter '%s'",
				wrapped, wrapped, best.delimiter())
		}
		*best, *trial = *trial, *best
		return nil
	}
	if len(o.Columns) == best.width {
		return nil
	}
	symbols, line := best.firstSymbols(text)
	if symbols != "" && best.mayBeDelimiter(symbols, line, o) && read(symbols) && trial.misfitsInTable() <= best.misfitsInTable() {
		*best, *trial = *trial, *best
	}
	return nil
}

// wrappedDelimiter returns the delimiter with the symbols that it has on both sides in most
// rows and in the first full one, as a bar has in ~|~. It returns "" if there are none.
func (s *sample) wrappedDelimiter() string {
	first := slices.IndexFunc(s.rows, func(r sampleRow) bool { return countFilled(r.cells) > 1 && wrappingOf(r.cells) != "" })
	if first < 0 || !s.isTable() {
		return ""
	}
	wrapping, rows := wrappingOf(s.rows[first].cells), 0
	for _, row := range s.rows[first:] {
		if wrappingOf(row.cells) != "" {
			rows++
		}
	}
	// Under a header without them they are part of the values, as in 5%|%x.
	header := slices.IndexFunc(s.rows, func(r sampleRow) bool { return countFilled(r.cells) >= s.width })
	if 2*rows <= len(s.rows)-first || 0 <= header && header < first && len(s.rows[header].cells) == len(s.rows[first].cells) {
		return ""
	}
	return wrapping + s.delimiter() + mirrored(wrapping)
}

// wrappingOf returns the shortest symbols that end a cell and, mirrored, start the next.
func wrappingOf(cells []string) (shortest string) {
	for i := 1; i < len(cells); i++ {
		left, right := cells[i-1], cells[i]
		if left == "" || right == "" || !delimiterSymbols.Has(right[0]) {
			continue
		}
		symbols := left[len(strings.TrimRight(left, symbolBytes)):]
		for symbols != "" && !strings.HasPrefix(right, mirrored(symbols)) {
			symbols = symbols[1:]
		}
		if symbols != "" && symbols != left && (shortest == "" || len(symbols) < len(shortest)) {
			shortest = symbols
		}
	}
	return shortest
}

func mirrored(symbols string) string {
	mirror := []byte(strings.ReplaceAll(symbols, "<", ">"))
	slices.Reverse(mirror)
	return string(mirror)
}

// hasUnsplit reports whether a single delimiter is left in the first full row, or in a short
// row below it.
func (s *sample) hasUnsplit(single string) bool {
	has := func(r sampleRow) bool {
		return slices.ContainsFunc(r.cells, func(cell string) bool { return strings.Contains(cell, single) })
	}
	table := s.rows[s.firstFull():]
	var inAll bool
	if has(table[0]) {
		inAll = !slices.ContainsFunc(table, func(r sampleRow) bool { return !has(r) })
	}
	return inAll || slices.ContainsFunc(table, func(r sampleRow) bool { return len(r.cells) < s.width && has(r) })
}

func (s *sample) firstFull() int {
	return max(0, slices.IndexFunc(s.rows, func(r sampleRow) bool { return len(r.cells) == s.width }))
}

// misfitsInTable counts the rows that do not fit, less the titles above them.
func (s *sample) misfitsInTable() int {
	if s.matching == 0 {
		return s.faults
	}
	return s.fit().misfits() - s.firstFull()
}

// firstSymbols returns the shortest run of symbols in the first row that may be a header, and that row.
func (s *sample) firstSymbols(text string) (symbols, line string) {
	const maxTitles = 10
	lineOf := func(r sampleRow) string { return text[r.start:r.stop] }
	if s.isTable() {
		first := slices.IndexFunc(s.rows, func(r sampleRow) bool { return len(r.cells) == s.width && countFilled(r.cells) > 1 })
		line = lineOf(s.rows[max(first, 0)])
		return shortestSymbols(line), line
	}
	last := lineOf(s.rows[len(s.rows)-1])
	for i, row := range s.rows[:min(len(s.rows), maxTitles)] {
		line = lineOf(row)
		// Only a first line has no need of a second one to show that it is no title.
		if symbols = shortestSymbols(line); symbols != "" && (i == 0 && len(s.rows) < 3 || strings.Contains(last, symbols)) {
			return symbols, line
		}
	}
	return shortestSymbols(lineOf(s.rows[0])), lineOf(s.rows[0])
}

// mayBeDelimiter judges some symbols by the line that has them.
func (s *sample) mayBeDelimiter(symbols, line string, o *format.Options) bool {
	if !s.isTable() { // they may be part of the values of a lone column, as in ::1
		return len(s.rows) > 1 && (o.Columns != nil || !o.NoHeader && !hasDigit(line))
	}
	// In "rate %|n" the percent sign belongs to the cell, and in a|b||d the bars are separate ones.
	first, last := symbols[0], symbols[len(symbols)-1]
	shaped := first == last && strings.Trim(symbols, ";") != "" || strings.Trim(symbols, "|~^") == ""
	return shaped && strings.Contains(symbols, s.delimiter()) && !strings.Contains(strings.ReplaceAll(line, symbols, ""), s.delimiter())
}

// shortestSymbols returns the shortest run of several delimiterSymbols in a line, or "".
func shortestSymbols(line string) (shortest string) {
	for i := 0; i < len(line); i++ {
		start := i
		for i < len(line) && delimiterSymbols.Has(line[i]) {
			i++
		}
		if i-start > 1 && (shortest == "" || i-start < len(shortest)) {
			shortest = line[start:i]
		}
	}
	return shortest
}
