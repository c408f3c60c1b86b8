package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
)

const (
	// timeout bounds every wait. Only a soak that fails reaches it.
	timeout = 90 * time.Second
	// settle is a little more than the daemon's default --settle.
	settle = 2500 * time.Millisecond
)

// A soak is one run: a daemon, its writers and its outputs, all working in one folder.
type soak struct {
	config
	t   *testing.T
	dir string
	// timeline notes what the writers do and when the daemon runs, to explain a failure.
	timeline *log.Logger
	outputs  *outputs
	daemon   *daemon
}

func (c config) run(t *testing.T) {
	if c.pause <= 0 || c.rotation <= 0 || c.stall > 0 && 3*c.pause > c.stall {
		t.Fatal("-pause and -rotation must be positive, and -pause at most a third of -stall")
	}
	s := &soak{config: c, t: t, dir: newFolder(t)}
	s.timeline = log.New(createLog(t, filepath.Join(s.dir, "timeline.log")), "", log.Ltime|log.Lmicroseconds)
	s.outputs = newOutputs(t, s.dir)
	s.daemon = newDaemon(s)

	writing, stopWriting := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stopWriting()
	writers := s.startWriters(writing, &running)
	tables, state := s.killRepeatedly()
	memory, descriptors := s.runUndisturbed()
	stopWriting()
	running.Wait()

	var written []history
	for _, w := range writers {
		written = append(written, w.history)
		t.Logf("%-18s %7d records in %4d files; %3d long pauses, the longest %.1f s",
			w.name, w.count, len(w.files), w.longPauses, w.longestPause.Seconds())
	}
	s.drain(written)
	s.outputs.check(written)
	s.checkRejects()
	for _, g := range []gauge{tables, state, memory, descriptors} {
		g.check(t)
	}
}

// killRepeatedly starts and kills the daemon, and returns the state's size after each kill.
// It stops at the first fault, while the files that caused it are still there.
func (s *soak) killRepeatedly() (tables, state gauge) {
	tables = gauge{name: "the state's tables, KiB", slack: 1024}
	// The state holds the records of S3's open part, which grows for up to a minute. Each third
	// of the samples has to cover that.
	state = gauge{name: "the state with its spools, KiB", slack: 1024, minSpan: 3 * time.Minute}
	random := rand.New(rand.NewPCG(s.seed, 0))
	kills, afterPublishing := 0, 0
	for kills < s.kills && !s.hasFaults() {
		before := s.outputs.published.total()
		hasPublished := func() bool { return s.outputs.published.total() > before }
		s.daemon.start("run")
		s.awaitKillTime(random, hasPublished)
		s.daemon.kill()
		kills++
		if hasPublished() {
			afterPublishing++
		}
		s.outputs.takeParts()
		tables.note(sizeOf(filepath.Join(s.dir, "state", "state.db")) >> 10)
		state.note(sizeOf(filepath.Join(s.dir, "state")) >> 10)
		if kills%100 == 0 && kills < s.kills {
			s.t.Logf("%d kills so far, and %d records", kills, s.outputs.published.total())
		}
		// Now and then the daemon stays down while logs rotate.
		if random.IntN(50) == 0 {
			time.Sleep(upTo(random, 2*s.rotation))
		}
	}
	s.t.Logf("%d kills, of which %d hit a process that had published", kills, afterPublishing)
	return tables, state
}

// awaitKillTime returns when a daemon that was just started is to be killed.
func (s *soak) awaitKillTime(random *rand.Rand, hasPublished func() bool) {
	switch percentile := random.IntN(100); {
	case percentile < 20: // while it starts
		time.Sleep(upTo(random, 80*time.Millisecond))
	case percentile < 60: // soon after it has started
		s.daemon.awaitWatching()
		time.Sleep(upTo(random, 200*time.Millisecond))
	case percentile < 97: // soon after it has published
		began := time.Now()
		eventually(func() bool { return hasPublished() || time.Since(began) > settle })
		time.Sleep(upTo(random, 200*time.Millisecond))
	case percentile < 99: // once it may have watched a writer through a whole pause
		time.Sleep(settle + upTo(random, s.pause))
	default: // once it may have waited out --stall
		time.Sleep(settle + s.stall)
	}
}

// runUndisturbed starts the daemon, measures it for the calm period, and leaves it running.
func (s *soak) runUndisturbed() (memory, descriptors gauge) {
	// A new process's memory grows while it reads its backlog.
	memory = gauge{name: "memory, KiB", slack: 16 << 10, minSpan: 20 * time.Second}
	descriptors = gauge{name: "descriptors", slack: 16}
	s.daemon.start("run")
	s.daemon.awaitWatching()
	for end := time.Now().Add(s.calm); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		if resident, open, ok := s.daemon.usage(); ok {
			memory.note(resident)
			descriptors.note(open)
		}
	}
	return memory, descriptors
}

// drain lets the daemon read all that the writers have left, and stops it.
func (s *soak) drain(written []history) {
	// The daemon acts on some files only after --stall, and could repeat records then.
	time.Sleep(s.stall + settle)
	// A torn record never arrives, so after a fault there is no point in waiting.
	if !eventually(func() bool { return s.outputs.published.hasAll(written) || s.hasFaults() }) {
		s.t.Error("the daemon did not catch up")
	}
	s.daemon.stop()
	// A replay does not wait for files to settle, so it shows any repeat that was still to come.
	s.daemon.start("replay")
	s.daemon.awaitSuccess()
}

// hasFaults reports whether the soak is already known to fail. Losses show only at its end.
func (s *soak) hasFaults() bool {
	return s.t.Failed() || s.outputs.published.hasFaults() || len(s.rejects()) > 0
}

// checkRejects fails the soak if the daemon has rejected anything.
func (s *soak) checkRejects() {
	var rejected []string
	for _, path := range s.rejects() {
		content, err := os.ReadFile(path)
		expect.NoError(s.t, err)
		for line := range strings.Lines(string(content)) {
			rejected = append(rejected, fmt.Sprintf("%.400s", strings.TrimSpace(line)))
		}
	}
	if len(rejected) > 0 {
		s.t.Errorf("rejected:\n%s", strings.Join(shorten(rejected), "\n"))
	}
}

// rejects returns the files that hold the daemon's rejected records.
func (s *soak) rejects() []string {
	paths, _ := filepath.Glob(filepath.Join(s.dir, "state", "rejects", "part-*"))
	return paths
}

// newFolder makes the soak's folder. Any user may read it, and it is kept if the soak fails.
func newFolder(t *testing.T) string {
	dir, err := os.MkdirTemp("", "soak-")
	expect.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s is kept, with daemon.log, timeline.log, the directory's records in output.txt, in/ and state/", dir)
			return
		}
		expect.NoError(t, os.RemoveAll(dir))
	})
	expect.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

// createLog opens a file for appending until the soak ends.
func createLog(t *testing.T, path string) *os.File {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// eventually waits for a condition, and returns false if the timeout passes first.
func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// upTo returns a random duration below a limit.
func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}
