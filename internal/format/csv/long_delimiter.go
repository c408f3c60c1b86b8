package csv

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/format"
)

// delimiterSymbols are what people make delimiters of, such as ~|~ and ||.
var delimiterSymbols = simd.NewSet("|~^*#@!:;<>=$%&+")

// tryLongDelimiter replaces best if the symbols in its first full row split the rows as evenly.
func tryLongDelimiter(best, trial *sample, d dialect, text string, end flow.End, o *format.Options) {
	if len(best.rows) == 0 || len(o.Columns) == best.width {
		return
	}
	first := best.rows[0]
	if best.isTable() {
		first = best.rows[slices.IndexFunc(best.rows, func(r sampleRow) bool { return len(r.cells) == best.width })]
	}
	line := text[first.start:first.stop]
	symbols := shortestSymbols(line)
	if symbols == "" || !best.mayBeDelimiter(symbols, line, o) {
		return
	}
	d.setDelimiter(symbols)
	trial.readBest(d, text, end, o)
	trial.dropFooter(o)
	if trial.isTable() && trial.matching >= min(2, len(trial.rows)) && trial.fit().misfits() <= best.fit().misfits() {
		*best, *trial = *trial, *best
	}
}

// mayBeDelimiter judges some symbols by the line that has them.
func (s *sample) mayBeDelimiter(symbols, line string, o *format.Options) bool {
	if !s.isTable() { // they may be part of the values of a lone column, as in ::1
		return len(s.rows) > 1 && (o.Columns != nil || !o.NoHeader && !hasDigit(line))
	}
	// In "rate %|n" the percent sign belongs to the cell, and in a|b||d the bars are separate ones.
	first, last := symbols[0], symbols[len(symbols)-1]
	shaped := first == last && strings.Trim(symbols, ";") != "" || first == '<' && last == '>' || strings.Trim(symbols, "|~^") == ""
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
