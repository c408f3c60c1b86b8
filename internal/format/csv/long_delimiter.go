package csv

import (
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/format"
)

// delimiterSymbols are what people make delimiters of, such as ~|~ and ||.
var delimiterSymbols = simd.NewSet("|~^*#@!:;")

// tryLongDelimiter replaces best if the symbols in its first full row split the rows as evenly.
func tryLongDelimiter(best, trial *sample, d dialect, text string, end flow.End, o *format.Options) {
	if len(best.rows) < 2 {
		return
	}
	first := best.rows[0]
	for _, row := range best.rows {
		if best.isTable() && len(row.cells) == best.width {
			first = row
			break
		}
	}
	symbols := shortestSymbols(text[first.start:first.stop])
	if symbols == "" || best.isTable() && !strings.Contains(symbols, best.delimiter()) {
		return
	}
	// In a|b||d and 1|2||4 the bars are separate ones, and ::1 is an address.
	line := text[first.start:first.stop]
	if strings.Contains(strings.ReplaceAll(line, symbols, ""), best.delimiter()) && best.isTable() || !best.isTable() && (o.NoHeader || hasDigit(line)) && o.Columns == nil {
		return
	}
	d.setDelimiter(symbols)
	trial.readBest(d, text, end, o)
	trial.dropFooter(o)
	if trial.matching > 1 && trial.isTable() && trial.fit().misfits() <= best.fit().misfits() && len(o.Columns) != best.width {
		*best, *trial = *trial, *best
	}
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
