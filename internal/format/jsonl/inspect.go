package jsonl

import (
	"errors"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/format"
)

const jsonSpace = " \t\r\n"

// Inspect decides from a file's first bytes whether it has one object per line, or is an
// array or a series of indented objects. It may return flow.ErrShortHead.
func Inspect(head string, end flow.End) (format.Inspection, error) {
	var d format.Inspection
	d.Format = format.JSONLines
	text := strings.TrimLeft(head, jsonSpace)
	first := strings.TrimLeft(text, "["+jsonSpace)
	stop, next := format.CutLine(first, 0, end)
	if end != flow.AtEOF && next < 0 && len(head) < format.HeadSize {
		return d, flow.ErrShortHead
	}
	d.Documents = strings.HasPrefix(text, "[")
	if !d.Documents && next > 0 {
		// If the next lines complete the first, objects span lines. If not, it is a bad record.
		var parser jsonscan.Parser
		parser.Load(first)
		var node jsonscan.Node
		err := parser.Read(&node, 0)
		if errors.Is(err, jsonscan.ErrCut) && end != flow.AtEOF && len(head) < format.HeadSize {
			return d, flow.ErrShortHead
		}
		d.Documents = parser.End > stop || first[:stop] == "{" || errors.Is(err, jsonscan.ErrCut) && end != flow.AtEOF
	}
	if d.Documents {
		before := head[:len(head)-len(first)]
		d.Indent = len(before) - len(strings.TrimRight(before, " \t"))
	}
	return d, nil
}
