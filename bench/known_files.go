package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// millionFiles compares a daemon that knows a million files with one that knows a hundred.
func (b *bench) millionFiles() (string, error) {
	few, err := b.withKnownFiles(100)
	if err != nil {
		return "", err
	}
	many, err := b.withKnownFiles(1_000_000)
	return fmt.Sprintf("%s.<br>With 100 files: %s", many, few), err
}

// withKnownFiles lets a daemon read a number of files. It then times a restart, and the
// checkpoints that new files cause.
func (b *bench) withKnownFiles(files int) (_ string, err error) {
	defer func() { err = errors.Join(err, os.RemoveAll(filepath.Join(b.dir, "daemon"))) }()
	box, err := b.watch(files)
	if err != nil {
		return "", err
	}
	if err := stop(box.daemon); err != nil {
		return "", err
	}
	firstPeak := peakKiB(box.daemon.ProcessState)
	address, err := freeAddress()
	if err != nil {
		return "", err
	}
	// A message is published only after its checkpoint is saved, so its latency includes the save.
	logged, began := newProcessLog(), time.Now()
	box.daemon = exec.Command(b.binary, "run", "in", "--serve-nats", address, "-o", "nats://"+address+"/lines")
	box.daemon.Dir, box.daemon.Stderr = box.dir, logged
	if err := box.daemon.Start(); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, stop(box.daemon)) }()
	if err := logged.awaitCaughtUp(); err != nil {
		return "", err
	}
	restart := time.Since(began)
	arrived := make(chan struct{}, 1)
	connection, err := subscribe(address, func(jetstream.Msg) { arrived <- struct{}{} })
	if err != nil {
		return "", err
	}
	defer connection.Close()
	latency, err := box.latency(arrived)
	memory, memoryErr := memoryOf(box.daemon.Process.Pid)
	states, _ := filepath.Glob(filepath.Join(box.dir, ".streamer", "*", "state.db"))
	if err := errors.Join(err, memoryErr); err != nil || len(states) != 1 {
		return "", errors.Join(err, fmt.Errorf("the states are %q", states))
	}
	state, err := os.Stat(states[0])
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("restart %.2f s; from a rename through a checkpoint to a subscriber, %s; state %.1f MiB; memory %d MiB, with peaks of %d MiB in the restart and %d MiB when all were new",
		restart.Seconds(), latency, float64(state.Size())/(1<<20), memory.residentKiB>>10, memory.peakKiB>>10, firstPeak>>10), nil
}

// memory is the current and the peak resident size of a process.
type memory struct{ residentKiB, peakKiB int64 }
