package logs

import (
	"errors"
	"strings"

	"github.com/streamer/streamer/internal/query/record"
)

// ContainerFields are the fields of a line of CRI or Docker. The last is a Bool, which says
// that the next line of the same stream continues this one.
var ContainerFields = []string{"time", "stream", "line", "_partial"}

// These are the indexes of the ContainerFields.
const (
	TimeField = iota
	StreamField
	LineField
	PartialField
)

var (
	errNotCRI    = errors.New("the line is not in the CRI log format: time, stdout or stderr, P or F, and the message")
	errNotDocker = errors.New(`the line is not from Docker's json-file driver: it must be an object with the text "log"`)
)

func parseCRI(cells []record.Value, _ *record.Arena, line string, _ Clock) ([]record.Value, error) {
	moment, line, _ := strings.Cut(line, " ")
	stream, line, _ := strings.Cut(line, " ")
	tags, message, _ := strings.Cut(line, " ")
	tag, _, _ := strings.Cut(tags, ":") // others may be added
	if !startsWithDate(moment) || stream != "stdout" && stream != "stderr" || tag != "P" && tag != "F" {
		return cells, errNotCRI
	}
	return append(cells, cell(moment), cell(stream), record.NewText(message, 0), record.NewBool(tag == "P")), nil
}

func parseDocker(cells []record.Value, a *record.Arena, line string, _ Clock) ([]record.Value, error) {
	if !strings.HasPrefix(strings.TrimSpace(line), "{") {
		return cells, errNotDocker
	}
	object, err := a.ParseJSON(line)
	if err != nil {
		return cells, err
	}
	member := func(name string) (text string, ok bool) {
		value := a.FromJSON(object.Find(name))
		if !value.IsText() {
			return "", false
		}
		return value.Text(), true
	}
	log, ok := member("log")
	if !ok {
		return cells, errNotDocker
	}
	moment, _ := member("time")
	stream, _ := member("stream")
	message, complete := strings.CutSuffix(log, "\n")
	if complete {
		message = strings.TrimSuffix(message, "\r") // from a terminal
	}
	return append(cells, cell(moment), cell(stream), record.NewText(message, 0), record.NewBool(!complete)), nil
}
