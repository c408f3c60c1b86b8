package main

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// kept is how many of its finished files a writer leaves in place, at the least.
const kept = 6

// A writer produces numbered records, in one file after another.
type writer struct {
	t         *testing.T
	name, dir string
	random    *rand.Rand
	published *tally
	work      func(context.Context)

	count, file int
	// finished are the files that it has done with, oldest first.
	finished []finishedFile
}

type finishedFile struct {
	path string
	last int // the number of its last record
}

func newWriters(t *testing.T, p plan, dir string, published *tally) (writers []*writer) {
	must(t, os.MkdirAll(dir, 0o777))
	add := func(name string) *writer {
		random := rand.New(rand.NewPCG(p.seed, uint64(1+len(writers))))
		writers = append(writers, &writer{t: t, name: name, dir: dir, random: random, published: published})
		return writers[len(writers)-1]
	}
	for _, l := range []log{
		{writer: add("renamed.log")},
		{writer: add("copied.log"), copied: 1},
		{writer: add("packed.log"), packed: 1},
		{writer: add("dated.log"), copied: 0.5, packed: 0.5, dated: true},
		{writer: add("mixed.log"), copied: 0.5, packed: 0.5},
		{writer: add("table.csv"), copied: 0.5, packed: 0.5},
	} {
		l.period = p.rotation
		l.work = l.run
	}
	dropper := add("dropped")
	dropper.work = dropper.drop
	return writers
}

// check is for errors away from the test's own goroutine.
func (w *writer) check(err error) {
	if w.t.Helper(); err != nil {
		w.t.Error(err)
	}
}

func (w *writer) chance(p float64) bool { return w.random.Float64() < p }

func (w *writer) pause(limit time.Duration) { time.Sleep(upTo(w.random, limit)) }

func (w *writer) isTable() bool { return strings.HasSuffix(w.name, ".csv") }

// records returns the next records: mostly a few, and sometimes too many for one batch.
func (w *writer) records() []byte {
	count := 1 + w.random.IntN(20)
	if w.chance(0.002) {
		count = 6000
	}
	var text bytes.Buffer
	for range count {
		text.WriteString(record{w.name, w.file, w.count}.String())
		if w.count++; w.isTable() {
			text.WriteString(",\"two\nlines\"")
		}
		text.WriteByte('\n')
	}
	return text.Bytes()
}

// burst writes in two goes, which part anywhere, and calls between in the pause.
func (w *writer) burst(file *os.File, data []byte, between func()) {
	cut := w.random.IntN(len(data))
	_, err := file.Write(data[:cut])
	w.check(err)
	between()
	w.pause(100 * time.Millisecond)
	_, err = file.Write(data[cut:])
	w.check(err)
}

func (w *writer) open(path string) *os.File {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	w.check(err)
	return file
}

// finish ends a file, and removes the old ones that have been read.
func (w *writer) finish(path string) {
	w.finished = append(w.finished, finishedFile{path, w.count - 1})
	w.file++
	for len(w.finished) > kept && w.published.has(w.name, w.finished[0].last) {
		w.check(os.Remove(w.finished[0].path))
		w.finished = w.finished[1:]
	}
}

func (w *writer) path(name string) string { return filepath.Join(w.dir, name) }
