package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A log is appended to, and rotated as logrotate does it.
type log struct {
	*writer
	period time.Duration
	// copied and packed are the shares of rotations with copytruncate and with compress.
	copied, packed float64
	// dated names are for good, while counted ones move up at each rotation.
	dated bool
}

func (l log) run(ctx context.Context) {
	path := l.path(l.name)
	for file := l.open(path); ; {
		if l.isTable() {
			_, err := file.WriteString("line,note\n")
			l.check(err)
		}
		for end := time.Now().Add(upTo(l.random, 2*l.period)); ctx.Err() == nil && time.Now().Before(end); {
			l.burst(file, l.records(), func() {})
		}
		if l.burst(file, l.records(), func() {}); ctx.Err() != nil {
			l.check(file.Close())
			return
		}
		rotated := l.makeRoom()
		if l.chance(l.copied) {
			// The writer stands still meanwhile, or copytruncate itself would lose records.
			l.copy(path, rotated, bytes.Clone)
			l.check(file.Truncate(0))
		} else {
			// The writer goes on in the renamed file until it is told.
			old := file
			l.burst(old, l.records(), func() {
				l.check(os.Rename(path, rotated))
				file = l.open(path)
			})
			l.check(old.Close())
		}
		if l.chance(l.packed) {
			l.copy(rotated, rotated+".gz", gzipped)
			l.check(os.Remove(rotated))
			rotated += ".gz"
		}
		l.finish(rotated)
	}
}

// makeRoom returns a free name for the log.
func (l log) makeRoom() string {
	if l.dated {
		return l.path(l.name + time.Date(2024, 1, 1+l.file, 0, 0, 0, 0, time.UTC).Format("-20060102"))
	}
	for i, old := range l.finished {
		name := l.path(fmt.Sprint(l.name, ".", len(l.finished)-i+1))
		if strings.HasSuffix(old.path, ".gz") {
			name += ".gz"
		}
		l.check(os.Rename(old.path, name))
		l.finished[i].path = name
	}
	return l.path(l.name + ".1")
}

func (l log) copy(from, to string, convert func([]byte) []byte) {
	content, err := os.ReadFile(from)
	l.check(err)
	file := l.open(to)
	l.burst(file, convert(content), func() {})
	l.pause(50 * time.Millisecond)
	l.check(file.Close())
}

// drop delivers files to changing folders: written in place or renamed in, compressed
// or not, and with or without a last line end.
func (w *writer) drop(ctx context.Context) {
	for ctx.Err() == nil {
		path, content := w.path(fmt.Sprintf("batch-%d/file-%d.txt", w.file/50%4, w.file)), w.records()
		if w.chance(0.3) {
			content = bytes.TrimSuffix(content, []byte("\n"))
		}
		if w.chance(0.3) {
			path, content = path+".gz", gzipped(content)
		}
		draft := path
		if w.chance(0.5) {
			draft += ".tmp"
		}
		w.check(os.MkdirAll(filepath.Dir(path), 0o777))
		file := w.open(draft)
		w.burst(file, content, func() {})
		w.check(file.Close())
		w.check(os.Rename(draft, path))
		w.finish(path)
	}
}

func gzipped(content []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(content) // to memory
	_ = w.Close()
	return packed.Bytes()
}
