package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// mark is the line before and after the report in a page.
const mark = "<!-- written by bench -->\n"

// A page is a Markdown file that has a report between two marks.
type page struct {
	before, after string
	report        report
}

// writePage puts the report into the page at path, and draws the page's chart beside it.
func (r report) writePage(path string, keepOtherRows bool) error {
	p, err := r.updatePage(path, keepOtherRows)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(path, []byte(p.before+mark+p.report.String()+mark+p.after), 0o644),
		os.WriteFile(strings.TrimSuffix(path, filepath.Ext(path))+".svg", []byte(p.report.chart()), 0o644))
}

// updatePage reads the page at path, and returns it with the report in place of its own.
// With keepOtherRows, only the rows that the report has are replaced.
func (r report) updatePage(path string, keepOtherRows bool) (page, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return page{}, err
	}
	parts := strings.Split(string(text), mark)
	if len(parts) != 3 {
		return page{}, fmt.Errorf("%s needs two lines %q", path, mark)
	}
	published := parseReport(parts[1])
	if !keepOtherRows || len(published.rows) == 0 {
		return page{parts[0], parts[2], r}, nil
	}
	if !describes(published.setting, r.setting) {
		return page{}, fmt.Errorf("%s would mix rows that were measured differently: match its setting, or leave out -only or -write\nthe page: %s\nthis run: %s",
			path, published.setting, r.setting)
	}
	maps.Copy(published.rows, r.rows)
	return page{parts[0], parts[2], published}, nil
}

// parseReport reads what report.String has written. The tables' headers become rows too,
// but String writes only the rows of jobs and probes.
func parseReport(text string) report {
	setting, tables, _ := strings.Cut(text, "\n")
	r := report{setting: setting, rows: map[string]row{}}
	for line := range strings.Lines(tables) {
		if cells, ok := strings.CutPrefix(line, "| "); ok {
			parsed := strings.Split(strings.TrimSuffix(cells, " |\n"), " | ")
			r.rows[parsed[0]] = parsed
		}
	}
	return r
}

// describes reports whether a page's setting also holds for a run. The page may name
// peers that the run has left out.
func describes(published, run string) bool {
	separator := regexp.MustCompile(`[,.;] `)
	facts := separator.Split(published, -1)
	return !slices.ContainsFunc(separator.Split(run, -1), func(fact string) bool { return !slices.Contains(facts, fact) })
}
