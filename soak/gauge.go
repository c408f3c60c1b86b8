package main

import (
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// A gauge holds samples of a quantity that must stop growing, such as the daemon's memory.
type gauge struct {
	name string
	// slack is growth that is too small to mean anything.
	slack int
	// minSpan is how long the quantity may rightly grow. Samples that cover less are only reported.
	minSpan time.Duration

	samples     []int
	first, last time.Time
}

func (g *gauge) note(sample int) {
	g.last = time.Now()
	if len(g.samples) == 0 {
		g.first = g.last
	}
	g.samples = append(g.samples, sample)
}

// check fails if the median of the last third of the samples is a quarter above that of the
// middle third. A steady leak that began at zero would put it two thirds above.
func (g *gauge) check(t *testing.T) {
	third := len(g.samples) / 3
	if third == 0 {
		t.Logf("%s: not measured", g.name)
		return
	}
	median := func(part int) int { return slices.Sorted(slices.Values(g.samples[part*third:][:third]))[third/2] }
	t.Logf("%s: median %d, %d and %d in each third; peak %d", g.name, median(0), median(1), median(2), slices.Max(g.samples))
	switch {
	case g.last.Sub(g.first) < g.minSpan:
		t.Logf("%s: not judged, which takes samples over %v", g.name, g.minSpan)
	case median(2) > median(1)+max(median(1)/4, g.slack):
		t.Errorf("%s: it does not level off", g.name)
	}
}

// sizeOf returns the total size of the files below a directory.
func sizeOf(dir string) (size int) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += int(info.Size())
			}
		}
		return nil
	})
	return size
}
