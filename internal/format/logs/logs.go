// Package logs parses the lines of well-known logs into cells: those of container runtimes,
// syslog, and the access logs of AWS. It also joins the lines that a runtime has split.
package logs

import (
	"strings"
	"time"

	"github.com/streamer/streamer/internal/query/record"
)

// A Format is a kind of log.
type Format struct {
	// Fields names the cells of every line.
	Fields []string
	// Parse appends a line's cells, which point into the line and the arena.
	Parse func(cells []record.Value, a *record.Arena, line string, clock Clock) ([]record.Value, error)
	// Splits says that the Fields are ContainerFields, and that lines need a Joiner.
	Splits bool
}

// A Clock places the times that are written without a year or a zone.
type Clock struct {
	// Zone may be nil, for UTC.
	Zone *time.Location
	// Modified is when the file was last written. The zero time means now.
	Modified time.Time
}

// Named returns the format with a name, in any letter case.
func Named(name string) (Format, bool) {
	switch strings.ToLower(name) {
	case "cri":
		return Format{ContainerFields, parseCRI, true}, true
	case "docker":
		return Format{ContainerFields, parseDocker, true}, true
	case "syslog":
		return Format{syslogFields, parseSyslog, false}, true
	case "alb":
		return Format{albFields, parseALB, false}, true
	case "s3-access":
		return Format{s3Fields, parseS3Access, false}, true
	}
	return Format{}, false
}

// cell returns null for a dash and for no text.
func cell(text string) record.Value {
	if text == "" || text == "-" {
		return record.Value{}
	}
	return record.NewCell(text, 0)
}

func isDigits(text string) bool {
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return false
		}
	}
	return text != ""
}

// startsWithDate reports whether text starts like 2024-05-07T10:00:00.
func startsWithDate(text string) bool {
	return len(text) >= len("2024-05-07T10:00:00") && isDigits(text[:4]) && text[4] == '-' && text[7] == '-' && text[10] == 'T' && text[13] == ':'
}

// CutRequest splits an HTTP request line. Clients also send malformed ones, which are
// returned whole as the path.
func CutRequest(request string) (method, path, protocol string) {
	method, path, ok := strings.Cut(request, " ")
	if !ok {
		return "", request, ""
	}
	if space := strings.LastIndexByte(path, ' '); space >= 0 && strings.HasPrefix(path[space+1:], "HTTP/") {
		return method, path[:space], path[space+1:]
	}
	return method, path, ""
}
