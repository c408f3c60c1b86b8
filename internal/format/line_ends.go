package format

import (
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/simd"
)

// LineEnds are the bytes that end a line. LF, CRLF and a lone CR each count once.
var LineEnds = simd.NewSet("\r\n")

// NextLine returns where the next line starts. at is the position of a CR or LF, or the
// end of the text. The result is -1 if it depends on bytes that have not been read yet.
func NextLine(text string, at int, end flow.End) int {
	switch {
	case at < len(text) && text[at] == '\n':
		return at + 1
	case at+1 >= len(text) && end == flow.MoreFollows || at == len(text) && end != flow.AtEOF:
		return -1
	case at+1 < len(text) && text[at+1] == '\n':
		return at + 2
	}
	return min(at+1, len(text))
}

// CutLine finds the end of the line that contains position from. stop is the position of
// its line end, and next is NextLine of that.
func CutLine(text string, from int, end flow.End) (stop, next int) {
	// Search a short window at a time. Otherwise a file with only LFs would be
	// searched to its end for a CR, once for every line.
	stop = from
	for stop < len(text) {
		window := text[stop:min(stop+512, len(text))]
		length := len(window)
		for _, c := range []byte("\n\r") {
			if i := strings.IndexByte(window[:length], c); i >= 0 {
				length = i
			}
		}
		stop += length
		if length < len(window) {
			break
		}
	}
	return stop, NextLine(text, stop, end)
}

// CountLineEnds returns the number of line ends in text.
func CountLineEnds(text string) int {
	breaks := strings.Count(text, "\n")
	if returns := strings.Count(text, "\r"); returns > 0 {
		breaks += returns - strings.Count(text, "\r\n")
	}
	return breaks
}

// GuessLine returns the start of the first line, other than the very first, for which
// starts is true. A nil starts accepts any line. The result is -1 if there is none.
func GuessLine(text string, starts func(line string) bool) int {
	_, at := CutLine(text, 0, flow.MoreFollows)
	for at > 0 && starts != nil {
		stop, next := CutLine(text, at, flow.MoreFollows)
		if next > 0 && starts(text[at:stop]) {
			break
		}
		at = next
	}
	return at
}
