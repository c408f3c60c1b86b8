package main

import (
	"os"
	"slices"
)

// dropFiles delivers small files quickly, to changing folders. Half are written in place, and
// half are renamed in from a temporary name.
func dropFiles(w *writer) {
	for w.isRunning() {
		path, content := w.beginDelivery(w.path("in/batch-%d/file-%d.txt", len(w.files)/50%4, len(w.files)), w.someRecords)
		draft := path
		if w.chance(0.5) {
			draft += ".tmp"
		}
		file := w.openToAppend(draft)
		w.writeSplit(file, content, func() {})
		w.check(file.Close())
		w.check(os.Rename(draft, path))
		w.finish(path)
	}
}

// ranges writes the ranges of each file in a random order, as a parallel download does.
// A range that is yet to be written reads as NUL bytes.
type ranges struct {
	// preallocate gives each file its final size before the first range is written.
	preallocate bool
}

func (r ranges) run(w *writer) {
	for w.isRunning() {
		path := w.nextPath()
		w.begin(path)
		content := w.records(w.between(100, 1000))
		file, err := os.Create(path)
		w.check(err)
		if r.preallocate {
			w.check(preallocate(file, int64(len(content))))
		}
		size := len(content)/w.between(2, 5) + 1
		parts := slices.Collect(slices.Chunk(content, size))
		for _, i := range w.random.Perm(len(parts)) {
			w.note("writes %d bytes at offset %d", len(parts[i]), i*size)
			_, err := file.WriteAt(parts[i], int64(i*size))
			w.check(err)
			w.pauseMidFile()
		}
		w.check(file.Close())
		w.finish(path)
	}
}
