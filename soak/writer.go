package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/testutil/packtest"
)

// keptFiles is the least number of its finished files that a writer leaves in place.
const keptFiles = 6

// csvHeader starts each CSV file. The daemon outputs only the column "line".
const csvHeader = "line,note\n"

// A writer produces numbered records, in one file after another. It has what all the
// kinds in writerKinds share.
type writer struct {
	*soak
	history
	// ctx ends when the writer is to complete its file and stop.
	ctx    context.Context
	random *rand.Rand
	// finished are the complete files that are still on disk, oldest first.
	finished []finishedFile

	longPauses   int
	longestPause time.Duration
}

type finishedFile struct {
	path string
	last int // the number of its last record
}

func (w *writer) isRunning() bool { return w.ctx.Err() == nil && !w.t.Failed() }

func (w *writer) isCSV() bool { return strings.HasSuffix(w.name, ".csv") }

func (w *writer) chance(p float64) bool { return w.random.Float64() < p }

// between returns a random number from least to most.
func (w *writer) between(least, most int) int { return least + w.random.IntN(most-least+1) }

// check fails the soak on an error. Unlike t.Fatal, it may be called from any goroutine.
func (w *writer) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Errorf("the writer %s: %v", w.name, err)
	}
}

// note adds a line to the timeline.
func (w *writer) note(format string, args ...any) {
	w.timeline.Printf("%s file %d: %s", w.name, len(w.files)-1, fmt.Sprintf(format, args...))
}

// path returns a path in the soak's folder, and makes the folders that lead to it.
func (w *writer) path(format string, args ...any) string {
	path := filepath.Join(w.dir, fmt.Sprintf(format, args...))
	w.check(os.MkdirAll(filepath.Dir(path), 0o777))
	return path
}

// nextPath returns a new name in the writer's own folder of the input.
func (w *writer) nextPath() string {
	if w.isCSV() {
		return w.path("in/%s-csv/file-%d.csv", strings.TrimSuffix(w.name, ".csv"), len(w.files))
	}
	return w.path("in/%s/file-%d.txt", w.name, len(w.files))
}

// begin starts a file, or a new version of one. The records that follow belong to it.
func (w *writer) begin(path string) {
	w.files = append(w.files, writtenFile{path: path, first: w.count})
	w.note("begins at record %d as %s", w.count, path)
}

// finish ends the current file, which is now at path, and removes old files that have been
// output. After a fault it removes none, since they are evidence.
func (w *writer) finish(path string) {
	w.note("ends at record %d as %s", w.count-1, path)
	w.finished = append(w.finished, finishedFile{path, w.count - 1})
	published := w.outputs.published
	for len(w.finished) > keptFiles && published.has(w.name, w.finished[0].last) && !published.hasFaults() {
		w.note("removes %s", w.finished[0].path)
		w.check(os.Remove(w.finished[0].path))
		w.finished = w.finished[1:]
	}
}

// awaitOutput waits until the daemon has published the writer's latest record, or the
// writer is told to stop.
func (w *writer) awaitOutput() {
	for w.isRunning() && !w.outputs.published.has(w.name, w.count-1) {
		time.Sleep(50 * time.Millisecond)
	}
}

func (w *writer) nextRecord() string {
	w.count++
	return record{w.name, len(w.files) - 1, w.count - 1}.String()
}

// records returns the next count records. In CSV, each has a quoted cell with line breaks.
func (w *writer) records(count int) []byte {
	var text bytes.Buffer
	for range count {
		text.WriteString(w.nextRecord())
		if w.isCSV() {
			text.WriteString(",\"a quoted cell,\nwith \"\"quotes\"\"\nand\nline\nbreaks\"")
		}
		text.WriteByte('\n')
	}
	return text.Bytes()
}

// someRecords returns the next records: mostly a few, and sometimes too many for one batch.
func (w *writer) someRecords() []byte {
	if w.chance(0.002) {
		return w.records(6000)
	}
	return w.records(w.between(1, 20))
}

// beginDelivery begins a file that is delivered whole, and returns its path and content.
// Some such files lack their last line end, and some are compressed.
func (w *writer) beginDelivery(path string, records func() []byte) (string, []byte) {
	compressed := w.chance(0.3)
	if compressed {
		path += ".gz"
	}
	w.begin(path)
	content := records()
	if w.chance(0.3) {
		content = bytes.TrimSuffix(content, []byte("\n"))
	}
	if compressed {
		content = packtest.Gzip(content)
	}
	return path, content
}

// openToAppend opens a file, and creates it if it is missing.
func (w *writer) openToAppend(path string) *os.File {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	w.check(err)
	return file
}

func (w *writer) write(file *os.File, data []byte) {
	_, err := file.Write(data)
	w.check(err)
}

// writeSplit writes data in two parts, cut at a random byte. Between them it calls
// meanwhile, and pauses briefly.
func (w *writer) writeSplit(file *os.File, data []byte, meanwhile func()) {
	cut := w.random.IntN(len(data))
	w.write(file, data[:cut])
	meanwhile()
	w.sleepUpTo(100 * time.Millisecond)
	w.write(file, data[cut:])
}
