package main

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

const (
	// patience bounds every wait. Only a soak that fails uses it up.
	patience = 90 * time.Second
	// settle is a little more than the daemon's default --settle.
	settle = 2500 * time.Millisecond
)

func (p plan) run(t *testing.T) {
	dir := t.TempDir()
	outputs := newOutputs(t, filepath.Join(dir, "out"))
	// Receipts are kept for a day by default, and state levels off only after that time.
	d := newDaemon(t, dir, outputs.s3.Env(), append(outputs.flags(),
		"in", "--select", "line", "--output-format", "lines", "--state", "state", "--keep-receipts", "20s"))

	writing, stopWriting := context.WithCancel(t.Context())
	var busy sync.WaitGroup
	defer busy.Wait()
	defer stopWriting()
	writers := newWriters(t, p, filepath.Join(dir, "in"), outputs.published)
	for _, w := range writers {
		busy.Go(func() { w.work(writing) })
	}

	state, memory, descriptors := gauge{name: "state, KiB", slack: 1024}, gauge{name: "memory, KiB", slack: 16 << 10}, gauge{name: "descriptors", slack: 16}
	random, fruitful := rand.New(rand.NewPCG(p.seed, 0)), 0
	for kill := 1; kill <= p.kills && !t.Failed(); kill++ {
		before := outputs.published.total()
		published := func() bool { return outputs.published.total() > before }
		d.live(random, published)
		if d.kill(); published() {
			fruitful++
		}
		outputs.takeParts()
		state.note(sizeOf(filepath.Join(dir, "state")) >> 10)
		if kill%100 == 0 {
			t.Logf("%d kills; %d of those processes published, %d records in all", kill, fruitful, outputs.published.total())
		}
	}

	d.start("run")
	d.awaitWatching()
	for end := time.Now().Add(p.calm); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		if resident, open, ok := d.usage(); ok {
			memory.note(resident)
			descriptors.note(open)
		}
	}
	stopWriting()
	busy.Wait()

	written := map[string]int{}
	for _, w := range writers {
		written[w.name] = w.count
		t.Logf("%-13s %7d records in %4d files", w.name, w.count, w.file+1)
	}
	if !eventually(func() bool { return outputs.published.hasAll(written) }) {
		t.Error("the daemon did not catch up")
	}
	d.stop()
	// A replay waits for nothing, so it reads whatever the daemon might yet have repeated.
	d.start("replay")
	d.awaitSuccess()

	outputs.check(written)
	rejects, _ := filepath.Glob(filepath.Join(dir, "state", "rejects", "part-*"))
	for _, path := range rejects {
		content, _ := os.ReadFile(path)
		t.Errorf("rejected: %.1000s", content)
	}
	for _, g := range []gauge{state, memory, descriptors} {
		g.check(t)
	}
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// upTo returns a time below a limit.
func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}
