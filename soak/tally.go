package main

import (
	"fmt"
	"strings"
	"sync"
)

// A record says who wrote it, to which of that writer's files, and its number among
// all of that writer's records.
type record struct {
	writer       string
	file, number int
}

// String ends in a mark, so that no part of a record passes for a whole one.
func (r record) String() string {
	return fmt.Sprintf("%s %d %d %s.", r.writer, r.file, r.number, strings.Repeat("x", r.number%90))
}

// A tally counts what has reached an output.
type tally struct {
	mu     sync.Mutex
	lines  int
	seen   map[string]map[int]bool // by writer and number
	latest map[record]int          // number, by writer and file
	faults []string
}

func newTally() *tally { return &tally{seen: map[string]map[int]bool{}, latest: map[record]int{}} }

func (t *tally) add(line string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines++
	var r record
	if _, err := fmt.Sscan(line, &r.writer, &r.file, &r.number); err != nil || r.number < 0 || r.String() != line {
		t.faults = append(t.faults, "damaged: "+line)
		return
	}
	if t.seen[r.writer] == nil {
		t.seen[r.writer] = map[int]bool{}
	}
	file := record{writer: r.writer, file: r.file}
	switch {
	case t.seen[r.writer][r.number]:
		t.faults = append(t.faults, "repeated: "+line)
	case r.number < t.latest[file]:
		t.faults = append(t.faults, "out of order: "+line)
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

// hasAll is given how many records each writer wrote.
func (t *tally) hasAll(written map[string]int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for writer, count := range written {
		if len(t.seen[writer]) < count {
			return false
		}
	}
	return true
}

// verdict returns all that is wrong with the output.
func (t *tally) verdict(written map[string]int) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	faults, all := t.faults, 0
	for writer, count := range written {
		all += count
		for number := range count {
			if !t.seen[writer][number] {
				faults = append(faults, fmt.Sprintf("lost: number %d of %s", number, writer))
			}
		}
	}
	if t.lines != all {
		faults = append(faults, fmt.Sprintf("%d records for %d that were written", t.lines, all))
	}
	return faults
}
