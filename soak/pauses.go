package main

import (
	"io"
	"slices"
	"time"
)

// sleep waits for a duration, or until the writer is told to stop.
func (w *writer) sleep(duration time.Duration) {
	select {
	case <-time.After(duration):
	case <-w.ctx.Done():
	}
}

func (w *writer) sleepUpTo(limit time.Duration) { w.sleep(upTo(w.random, limit)) }

// pauseMidFile stops a writer whose file is incomplete. Two pauses in three are long: from
// half of -pause to all of it, which by default is longer than the daemon's --settle.
func (w *writer) pauseMidFile() {
	if w.chance(1.0 / 3) {
		w.sleepUpTo(w.pause / 10)
		return
	}
	began, duration := time.Now(), w.pause-upTo(w.random, w.pause/2)
	w.note("pauses for %.1f s", duration.Seconds())
	w.sleep(duration)
	// The report has the measured time, which shows if the machine held a writer past --stall.
	took := time.Since(began)
	w.longestPause = max(w.longestPause, took)
	if took >= w.pause/2 {
		w.longPauses++
	}
}

// A pausingPipe passes bytes on to a program, and pauses at chosen offsets.
type pausingPipe struct {
	to      io.Writer
	pause   func()
	offsets []int // of the pauses to come, ascending
	passed  int
}

// pausing returns a pipe that pauses twice within its first size bytes. A program that
// buffers may write nothing between the two, so their sum has to stay below --stall.
func (w *writer) pausing(to io.Writer, size int) io.Writer {
	offsets := []int{w.random.IntN(size), w.random.IntN(size)}
	slices.Sort(offsets)
	return &pausingPipe{to: to, pause: w.pauseMidFile, offsets: offsets}
}

func (p *pausingPipe) Write(data []byte) (int, error) {
	written := 0
	for len(p.offsets) > 0 && p.offsets[0] < p.passed+len(data) {
		n, err := p.to.Write(data[written : p.offsets[0]-p.passed])
		written += n
		if err != nil {
			return written, err
		}
		p.offsets = p.offsets[1:]
		p.pause()
	}
	n, err := p.to.Write(data[written:])
	p.passed += written + n
	return written + n, err
}
