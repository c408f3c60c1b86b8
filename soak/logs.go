package main

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/testutil/packtest"
)

// logrotate appends to a log, and rotates it as the program of that name does.
type logrotate struct {
	// copytruncate and compress are the chances that a rotation uses those options.
	copytruncate, compress float64
	// dateext gives each rotated log a date. Without it they have numbers, which all go up
	// at each rotation.
	dateext bool
}

func (l logrotate) run(w *writer) {
	path := w.path("in/%s", w.name)
	file := w.openToAppend(path)
	for {
		w.begin(path)
		if w.isCSV() {
			w.write(file, []byte(csvHeader))
		}
		w.appendUntilRotation(file, func() {})
		if !w.isRunning() {
			w.check(file.Close())
			return
		}
		rotated := l.freeName(w)
		if w.chance(l.copytruncate) {
			// Nothing is appended meanwhile, or copytruncate itself would lose records.
			w.note("is copied to %s and truncated", rotated)
			w.copyLog(path, rotated, bytes.Clone)
			w.check(file.Truncate(0))
		} else {
			file = w.renameLog(file, path, rotated)
		}
		if w.chance(l.compress) {
			w.copyLog(rotated, rotated+".gz", packtest.Gzip)
			w.check(os.Remove(rotated))
			rotated += ".gz"
		}
		w.finish(rotated)
	}
}

// freeName returns the name for the log that is being rotated. It renumbers the older ones
// to free that name.
func (l logrotate) freeName(w *writer) string {
	if l.dateext {
		return w.path("in/%s-%s", w.name, time.Date(2024, 1, len(w.files), 0, 0, 0, 0, time.UTC).Format("20060102"))
	}
	for i, old := range w.finished {
		name := w.path("in/%s.%d", w.name, len(w.finished)-i+1)
		if strings.HasSuffix(old.path, ".gz") {
			name += ".gz"
		}
		w.check(os.Rename(old.path, name))
		w.finished[i].path = name
	}
	return w.path("in/%s.1", w.name)
}

// kubelet writes a container's log as Kubernetes lays it out. The input has only a symbolic
// link, and the log rotates in a folder outside the input.
type kubelet struct {
	// compress makes each rotation compress the log that was rotated before it.
	compress bool
}

func (k kubelet) run(w *writer) {
	path := w.path("pods/%s/app/0.log", strings.TrimSuffix(w.name, ".log"))
	file := w.openToAppend(path)
	w.check(os.Symlink(path, w.path("in/containers/%s", w.name)))
	w.begin(path)
	// Logs that were rotated before the daemon first saw the link are not its input.
	w.write(file, w.someRecords())
	w.awaitOutput()
	for {
		w.appendUntilRotation(file, func() {
			if w.chance(0.02) {
				w.pauseMidFile()
			}
		})
		if !w.isRunning() {
			w.check(file.Close())
			return
		}
		if k.compress && len(w.finished) > 0 {
			previous := &w.finished[len(w.finished)-1]
			w.note("compresses %s", previous.path)
			w.copyLog(previous.path, previous.path+".tmp", packtest.Gzip)
			w.check(os.Rename(previous.path+".tmp", previous.path+".gz"))
			w.check(os.Remove(previous.path))
			previous.path += ".gz"
		}
		rotated := fmt.Sprint(path, ".", time.Date(2024, 1, 1, 0, 0, len(w.files), 0, time.UTC).Format("20060102-150405"))
		file = w.renameLog(file, path, rotated)
		w.finish(rotated)
		w.begin(path)
	}
}

// appendUntilRotation appends records for a random time. It calls midWrite while each write
// is half done.
func (w *writer) appendUntilRotation(file *os.File, midWrite func()) {
	end := time.Now().Add(upTo(w.random, 2*w.rotation))
	for {
		w.writeSplit(file, w.someRecords(), midWrite)
		if !w.isRunning() || time.Now().After(end) {
			return
		}
	}
}

// renameLog rotates a log by renaming it, and returns the new log. The rename comes in the
// middle of a write, because a program goes on in its old file until it is told to reopen.
func (w *writer) renameLog(old *os.File, path, rotated string) (file *os.File) {
	w.writeSplit(old, w.someRecords(), func() {
		w.note("is renamed to %s", rotated)
		w.check(os.Rename(path, rotated))
		file = w.openToAppend(path)
	})
	w.check(old.Close())
	return file
}

// copyLog copies a log slowly, so that the daemon may see the copy incomplete.
func (w *writer) copyLog(from, to string, convert func([]byte) []byte) {
	content, err := os.ReadFile(from)
	if err != nil {
		w.check(err)
		return
	}
	file := w.openToAppend(to)
	w.writeSplit(file, convert(content), func() {})
	w.sleepUpTo(50 * time.Millisecond)
	w.check(file.Close())
}

// reopenForEachWrite opens, appends to and closes a log for each write, as `>>` in a shell
// loop does. The writes end in the middle of a line.
func reopenForEachWrite(w *writer) {
	for w.isRunning() {
		path := w.path("in/reopened/day-%d.log", len(w.files))
		appendOnce := func(data []byte) {
			file := w.openToAppend(path)
			w.write(file, data)
			w.check(file.Close())
		}
		// A file that was written once and closed looks finished, whatever it ends in. So the
		// daemon gets to see whole lines first, and can tell from then on that the file grows.
		w.begin(path)
		appendOnce(w.someRecords())
		w.awaitOutput()

		var unwritten []byte
		for writes := w.between(5, 30); writes > 0 && w.isRunning(); writes-- {
			unwritten = append(unwritten, w.someRecords()...)
			cut := w.between(1, len(unwritten)-1)
			appendOnce(unwritten[:cut])
			unwritten = unwritten[cut:]
			if w.chance(0.3) {
				w.pauseMidFile()
			}
			w.sleepUpTo(100 * time.Millisecond)
		}
		appendOnce(unwritten)
		w.finish(path)
	}
}
