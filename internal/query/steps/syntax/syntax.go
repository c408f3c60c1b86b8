// Package syntax cuts a line of text into named cells: as CSV, as logfmt, as a
// web server's log, or by a regular expression.
package syntax

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/pattern"
	"github.com/streamer/streamer/internal/query/record"
)

// Fields are what was found in one line.
type Fields struct {
	// Names is used only by a Syntax without Names of its own.
	Names []string
	Cells []record.Value

	numbered []string // _1, _2 and so on
}

// A Syntax is one way to cut lines. It may be used concurrently.
type Syntax struct {
	// Names are those of every line's cells, or nil if each line has its own.
	Names []string
	// SkipsBlankLines says that such a line is no record.
	SkipsBlankLines bool

	cut func(a *record.Arena, line string, into *Fields) error
}

// New returns the syntax named csv, csv:NAMES, logfmt or combined, or else that
// of a regular expression with named groups.
func New(name string) (*Syntax, error) {
	kind, columns, named := strings.Cut(name, ":")
	switch kind = strings.ToLower(kind); {
	case kind == "csv" && named:
		return namedCSV(columns)
	case kind == "csv":
		return &Syntax{SkipsBlankLines: true, cut: cutNumberedCSV}, nil
	case kind == "logfmt" && !named:
		return &Syntax{SkipsBlankLines: true, cut: cutLogfmt}, nil
	case kind == "combined" && !named:
		return &Syntax{Names: combinedNames, SkipsBlankLines: true, cut: cutCombined}, nil
	}
	return regex(name)
}

// Cut replaces what into holds by the fields of a line. They point into the line and the arena.
func (s *Syntax) Cut(a *record.Arena, line string, into *Fields) error {
	into.Names, into.Cells = into.Names[:0], into.Cells[:0]
	return s.cut(a, line, into)
}

func cutNumberedCSV(a *record.Arena, line string, into *Fields) (err error) {
	into.Cells, err = format.AppendCells(into.Cells, a, line)
	for len(into.numbered) < len(into.Cells) {
		into.numbered = append(into.numbered, "_"+strconv.Itoa(len(into.numbered)+1))
	}
	into.Names = append(into.Names, into.numbered[:len(into.Cells)]...)
	return err
}

func namedCSV(columns string) (*Syntax, error) {
	var names []string
	for name := range strings.SplitSeq(columns, ",") {
		if name = strings.TrimSpace(name); name == "" || slices.Contains(names, name) {
			return nil, errors.New("give each column a name of its own, as in csv:id,name,price")
		}
		names = append(names, name)
	}
	return &Syntax{Names: names, SkipsBlankLines: true, cut: func(a *record.Arena, line string, into *Fields) (err error) {
		if into.Cells, err = format.AppendCells(into.Cells, a, line); err != nil {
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

func regex(source string) (*Syntax, error) {
	p, err := pattern.Compile(source)
	if err != nil {
		return nil, err
	}
	s, groups := &Syntax{SkipsBlankLines: !p.Matches("")}, p.Names()
	cellOf := make([]int, len(groups))
	for group, name := range groups {
		if cellOf[group] = slices.Index(s.Names, name); name != "" && cellOf[group] < 0 {
			cellOf[group], s.Names = len(s.Names), append(s.Names, name)
		}
	}
	if s.Names == nil {
		return nil, fmt.Errorf(`%q is not json, csv, logfmt, combined, or a regular expression with named groups such as (?P<level>\w+)`, source)
	}
	s.cut = func(_ *record.Arena, line string, into *Fields) error {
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
