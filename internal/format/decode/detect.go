package decode

import (
	"errors"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/csv"
	"github.com/streamer/streamer/internal/query/record"
)

// detect returns the format of a file that its name and the options would make lines. It
// may return flow.ErrShortHead.
func (d *Decoder) detect(inspector *csv.Inspector, file *flow.File, head string, end flow.End) (string, error) {
	o := &d.options
	if o.Format != "" || o.KeepLines || o.RecordStart != "" {
		return format.Lines, nil
	}
	if isLog, err := csv.IsLog(head, end); isLog || err != nil {
		return format.CSV, err
	}
	// Lines cannot give the pipeline these fields.
	wanted := slices.DeleteFunc(slices.Clone(o.Fields), func(name string) bool {
		return slices.ContainsFunc(file.Fields, func(f flow.Field) bool { return record.Refers(name, f.Name) })
	})
	if isJSON, err := isJSON(file, head, end, len(wanted) > 0); isJSON || err != nil {
		return format.JSONLines, err
	}
	if len(wanted) == 0 {
		return format.Lines, nil
	}
	found, err := inspector.Inspect(o, format.CSV, file, head, end)
	if errors.Is(err, flow.ErrShortHead) {
		return "", err
	}
	if err == nil && slices.ContainsFunc(found.Columns, record.ReferredBy(wanted...)) {
		return format.CSV, nil
	}
	return format.Lines, nil
}

// isJSON reports whether a file that starts with an object is to be read as JSON. That is so if
// the pipeline wants fields, if objects follow each other on a line as Firehose writes
// them, or if nothing else is in the file and its name says nothing.
func isJSON(file *flow.File, head string, end flow.End, wantsFields bool) (bool, error) {
	text := strings.TrimLeft(head, " \t\r\n")
	if wantsFields {
		text = strings.TrimLeft(text, "[ \t\r\n")
	}
	if !strings.HasPrefix(text, "{") {
		return false, nil
	}
	stop, next := format.CutLine(text, 0, end)
	if next < 0 && len(head) < format.HeadSize {
		return false, flow.ErrShortHead
	}
	unnamed := file.Path != "-" && !file.Modified.IsZero() && format.OfPath(file.Path) == ""
	if !wantsFields && !unnamed && !strings.Contains(text[:stop], "}{") {
		return false, nil
	}
	if !wantsFields {
		text = text[:stop]
	}
	var parser jsonscan.Parser
	parser.Load(text)
	switch err := parser.Read(new(jsonscan.Node), 0); {
	case err != nil:
		return errors.Is(err, jsonscan.ErrCut) && (wantsFields || unnamed && next < 0), nil
	case wantsFields || strings.HasPrefix(text[parser.End:], "{"):
		return true, nil
	}
	return unnamed && strings.TrimSpace(text[parser.End:]) == "" && hasOnlyObjects(head), nil
}

func hasOnlyObjects(head string) bool {
	for line := range strings.Lines(head) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '{' {
			return false
		}
	}
	return true
}
