// Package lineparse splits a line of text into named cells, for the parse step. It reads
// CSV, logfmt, web server logs, the formats of package logs, and the named groups of a
// regular expression.
package lineparse

import (
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/internal/format/csv"
	"github.com/streamer/streamer/internal/format/logs"
	"github.com/streamer/streamer/internal/query/pattern"
	"github.com/streamer/streamer/internal/query/record"
)

// Fields is the result of parsing one line.
type Fields struct {
	// Names is set only by a Parser whose own Names is nil.
	Names []string
	Cells []record.Value
	// Clock is set by the caller, for the lines of one file.
	Clock logs.Clock

	numbered []string // _1, _2 and so on
}

// A Parser parses lines of one format. It may be used concurrently.
type Parser struct {
	// Names lists the fields of every line. It is nil if they differ from line to line.
	Names []string
	// SkipsBlankLines says that a blank line should be skipped rather than parsed.
	SkipsBlankLines bool
	// Splits is that of logs.Format.
	Splits bool

	parse func(a *record.Arena, line string, into *Fields) error
}

// New returns the parser named csv, csv:NAMES, logfmt, combined, or as logs.Named knows it.
// Any other name is taken as a regular expression with named groups.
func New(name string) (*Parser, error) {
	kind, columns, named := strings.Cut(name, ":")
	kind = strings.ToLower(kind)
	switch {
	case kind == "csv" && named:
		return namedCSV(columns)
	case kind == "csv":
		return &Parser{SkipsBlankLines: true, parse: parseNumberedCSV}, nil
	case kind == "logfmt" && !named:
		return &Parser{SkipsBlankLines: true, parse: parseLogfmt}, nil
	case kind == "combined" && !named:
		return &Parser{Names: combinedNames, SkipsBlankLines: true, parse: parseCombined}, nil
	}
	if log, known := logs.Named(name); known {
		return &Parser{Names: log.Fields, SkipsBlankLines: true, Splits: log.Splits, parse: func(a *record.Arena, line string, into *Fields) (err error) {
			into.Cells, err = log.Parse(into.Cells, a, line, into.Clock)
			return err
		}}, nil
	}
	return regex(name)
}

// Parse replaces the content of into by the fields of a line. They point into the line and
// the arena.
func (s *Parser) Parse(a *record.Arena, line string, into *Fields) error {
	into.Names, into.Cells = into.Names[:0], into.Cells[:0]
	return s.parse(a, line, into)
}

func parseNumberedCSV(a *record.Arena, line string, into *Fields) (err error) {
	into.Cells, err = csv.AppendCells(into.Cells, a, line)
	for len(into.numbered) < len(into.Cells) {
		into.numbered = append(into.numbered, "_"+strconv.Itoa(len(into.numbered)+1))
	}
	into.Names = append(into.Names, into.numbered[:len(into.Cells)]...)
	return err
}

func namedCSV(columns string) (*Parser, error) {
	var names []string
	for name := range strings.SplitSeq(columns, ",") {
		name = strings.TrimSpace(name)
		if name == "" || slices.Contains(names, name) {
			return nil, errors.New("give each column a name of its own, as in csv:id,name,price")
		}
		names = append(names, name)
	}
	return &Parser{Names: names, SkipsBlankLines: true, parse: func(a *record.Arena, line string, into *Fields) (err error) {
		into.Cells, err = csv.AppendCells(into.Cells, a, line)
		if err != nil {
			return err
		}
		for len(into.Cells) < len(names) {
			into.Cells = append(into.Cells, record.Value{})
		}
		if slices.ContainsFunc(into.Cells[len(names):], func(cell record.Value) bool { return !cell.IsEmpty() }) {
			return fmt.Errorf("the line has %d cells, but there are %d columns", len(into.Cells), len(names))
		}
		into.Cells = into.Cells[:len(names)]
		return nil
	}}, nil
}

var errNoMatch = errors.New("the line does not match the pattern of --parse: put a --where before it to skip such lines")

func regex(source string) (*Parser, error) {
	if _, err := syntax.Parse(source, syntax.Perl); err != nil {
		return nil, err
	}
	p, err := pattern.Compile("(?s)" + source) // or .* would drop all but a record's first line
	if err != nil {
		return nil, err
	}
	s, groups := &Parser{SkipsBlankLines: !p.Matches("")}, p.Names()
	cellOf := make([]int, len(groups))
	for group, name := range groups {
		cellOf[group] = slices.Index(s.Names, name)
		if name != "" && cellOf[group] < 0 {
			cellOf[group], s.Names = len(s.Names), append(s.Names, name)
		}
	}
	if s.Names == nil {
		return nil, fmt.Errorf(`%q is not json, csv, logfmt, combined, cri, docker, syslog, alb, s3-access, or a regular expression with named groups such as (?P<level>\w+)`, source)
	}
	s.parse = func(_ *record.Arena, line string, into *Fields) error {
		found := p.Find(line)
		if found == nil {
			return errNoMatch
		}
		into.Cells = append(into.Cells, make([]record.Value, len(s.Names))...)
		for group, cell := range cellOf {
			if from, to := found[2*group], found[2*group+1]; cell >= 0 && from >= 0 {
				into.Cells[cell] = record.NewCell(line[from:to], 0)
			}
		}
		return nil
	}
	return s, nil
}
