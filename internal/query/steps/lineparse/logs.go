package lineparse

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/format/logs"
	"github.com/streamer/streamer/internal/query/record"
)

var (
	errUnclosed    = errors.New("a quote is never closed")
	errNotLogfmt   = errors.New("the line is not logfmt: it must be key=value pairs with spaces between them")
	errNotCombined = errors.New(`the line is not in the combined log format: ip ident user [time] "request" status bytes "referer" "agent"`)
)

// parseLogfmt reads key=value and key="a value" pairs. A key without a value is true.
func parseLogfmt(a *record.Arena, line string, into *Fields) (err error) {
	pairs := 0
	for {
		for line != "" && line[0] <= ' ' {
			line = line[1:]
		}
		end := 0
		for end < len(line) && line[end] > ' ' && line[end] != '=' && line[end] != '"' {
			end++
		}
		if end == 0 {
			break
		}
		name, value := line[:end], "true"
		line = line[end:]
		if strings.HasPrefix(line, "=") {
			value, line, err = cutValue(a, line[1:])
			if err != nil {
				return err
			}
			pairs++
		}
		into.Names, into.Cells = append(into.Names, name), append(into.Cells, record.NewCell(value, 0))
	}
	if pairs == 0 || line != "" {
		return errNotLogfmt
	}
	return nil
}

// cutValue returns the quoted string or unquoted word at the start of text, and the rest.
func cutValue(a *record.Arena, text string) (value, rest string, err error) {
	if !strings.HasPrefix(text, `"`) {
		end := 0
		for end < len(text) && text[end] > ' ' {
			end++
		}
		return text[:end], text[end:], nil
	}
	if inside, rest, closed := strings.Cut(text[1:], `"`); closed && strings.IndexByte(inside, '\\') < 0 {
		return inside, rest, nil
	}
	decoded := a.Buffer()
	text = text[1:]
	for text != "" && text[0] != '"' {
		// Other escapes stay as they are: a server writes \x16 for a byte that is not text.
		if len(text) > 1 && text[0] == '\\' && strings.IndexByte(`"\nrtu`, text[1]) >= 0 {
			if char, _, tail, err := strconv.UnquoteChar(text, '"'); err == nil {
				decoded, text = utf8.AppendRune(decoded, char), tail
				continue
			}
		}
		decoded, text = append(decoded, text[0]), text[1:]
	}
	if text == "" {
		return "", "", errUnclosed
	}
	return a.Keep(decoded), text[1:], nil
}

var combinedNames = []string{"ip", "ident", "user", "time", "method", "path", "protocol", "status", "bytes", "referer", "agent"}

// parseCombined reads a line of an Apache or nginx access log. The line may end before the
// referer, as in the common log format, or go on after the agent.
func parseCombined(a *record.Arena, line string, into *Fields) error {
	ip, line, _ := strings.Cut(line, " ")
	ident, line, _ := strings.Cut(line, " ")
	user, line, _ := strings.Cut(line, " [")
	moment, line, _ := strings.Cut(line, "] ")
	if !strings.HasPrefix(line, `"`) {
		return errNotCombined
	}
	var after [5]string // request, status, bytes, referer, agent
	for i := 0; i < len(after) && line != ""; i++ {
		var err error
		after[i], line, err = cutValue(a, line)
		if err != nil {
			return err
		}
		if line != "" && line[0] != ' ' {
			return errNotCombined
		}
		line = strings.TrimPrefix(line, " ")
	}
	if !isCount(after[1]) || !isCount(after[2]) {
		return errNotCombined
	}
	method, path, protocol := logs.CutRequest(after[0])
	for _, text := range [...]string{ip, ident, user, moment, method, path, protocol, after[1], after[2], after[3], after[4]} {
		var cell record.Value
		if text != "" && text != "-" {
			cell = record.NewCell(text, 0)
		}
		into.Cells = append(into.Cells, cell)
	}
	return nil
}

func isCount(text string) bool {
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return text == "-"
		}
	}
	return text != ""
}
