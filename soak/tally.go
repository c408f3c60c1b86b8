package main

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"
)

// listed is the most faults that a report gives for one writer, and the most damaged lines.
const listed = 8

// A record says who wrote it, to which of that writer's files, and its number among
// all of that writer's records.
type record struct {
	writer       string
	file, number int
}

// String returns the record's line. It ends in a full stop, so that no part of a record
// passes for a whole one.
func (r record) String() string {
	return fmt.Sprintf("%s %d %d %s.", r.writer, r.file, r.number, strings.Repeat("x", r.number%90))
}

// A history says what one writer has written.
type history struct {
	name  string
	count int // of its records, which are numbered from 0
	files []writtenFile
}

// A writtenFile is a file, or one version of a file that is overwritten.
type writtenFile struct {
	path  string // before any rotation
	first int    // the number of its first record
}

// fileOf returns the index of the file that has a record.
func (h history) fileOf(number int) int {
	return sort.Search(len(h.files), func(i int) bool { return h.files[i].first > number }) - 1
}

// A fault is something wrong with a record: it is lost, repeated or out of order.
type fault struct {
	kind string
	record
}

// A tally counts the records that have reached an output, and notes those that are wrong.
type tally struct {
	mu    sync.Mutex
	lines int
	seen  map[string]map[int]bool // by writer and number
	// latest has the number of each file's latest record. Its keys have no number.
	latest map[record]int
	// misplaced are the records that came twice or out of order.
	misplaced []fault
	// damaged are the lines that are no whole record.
	damaged []string
}

func newTally() *tally { return &tally{seen: map[string]map[int]bool{}, latest: map[record]int{}} }

func (t *tally) add(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines++
	var r record
	if _, err := fmt.Sscan(line, &r.writer, &r.file, &r.number); err != nil || r.number < 0 || r.String() != line {
		t.damaged = append(t.damaged, line)
		return
	}
	if t.seen[r.writer] == nil {
		t.seen[r.writer] = map[int]bool{}
	}
	file := record{writer: r.writer, file: r.file}
	switch {
	case t.seen[r.writer][r.number]:
		t.misplaced = append(t.misplaced, fault{"repeated", r})
	case r.number < t.latest[file]:
		t.misplaced = append(t.misplaced, fault{"out of order", r})
	}
	t.seen[r.writer][r.number], t.latest[file] = true, r.number
}

func (t *tally) total() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lines
}

func (t *tally) has(writer string, number int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.seen[writer][number]
}

// hasAll reports whether as many records have arrived as each writer wrote.
func (t *tally) hasAll(written []history) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !slices.ContainsFunc(written, func(h history) bool { return len(t.seen[h.name]) < h.count })
}

// hasFaults reports whether any line so far was damaged, repeated or out of order.
func (t *tally) hasFaults() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.misplaced)+len(t.damaged) > 0
}

// faults describes all that is wrong with the output, by writer and file. It returns nothing
// if the output has exactly what was written.
func (t *tally) faults(written []history) (report []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := 0
	for _, h := range written {
		all += h.count
		report = append(report, shorten(describe(h, t.faultsOf(h)))...)
	}
	var damaged []string
	for _, line := range t.damaged {
		damaged = append(damaged, fmt.Sprintf("damaged: a line of %d bytes: %.40q", len(line), line))
	}
	report = append(report, shorten(damaged)...)
	if t.lines != all {
		report = append(report, fmt.Sprintf("%d records for %d that were written", t.lines, all))
	}
	return report
}

// faultsOf returns the faults of one writer's records, sorted by file, kind and number.
func (t *tally) faultsOf(h history) (faults []fault) {
	for _, f := range t.misplaced {
		if f.writer == h.name {
			faults = append(faults, f)
		}
	}
	for number := range h.count {
		if !t.seen[h.name][number] {
			faults = append(faults, fault{"lost", record{h.name, h.fileOf(number), number}})
		}
	}
	slices.SortFunc(faults, func(a, b fault) int {
		return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.kind, b.kind), cmp.Compare(a.number, b.number))
	})
	return faults
}

// describe returns a line for each run of neighbouring records that have the same fault.
func describe(h history, faults []fault) (lines []string) {
	for len(faults) > 0 {
		first, n := faults[0], 1
		for n < len(faults) && faults[n].kind == first.kind && faults[n].file == first.file && faults[n].number <= faults[n-1].number+1 {
			n++
		}
		file := h.files[h.fileOf(first.number)]
		lines = append(lines, fmt.Sprintf("%s: records %d to %d of %s, in its file %d (%s, from record %d)",
			first.kind, first.number, faults[n-1].number, h.name, first.file, file.path, file.first))
		faults = faults[n:]
	}
	return lines
}

func shorten(lines []string) []string {
	if len(lines) <= listed {
		return lines
	}
	return append(lines[:listed], fmt.Sprintf("  and %d more like those", len(lines)-listed))
}
