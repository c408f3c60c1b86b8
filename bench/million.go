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
	few, err := b.knowing(100)
	if err != nil {
		return "", err
	}
	many, err := b.knowing(1_000_000)
	return fmt.Sprintf("%s. With 100 files: %s", many, few), err
}

// knowing times a restart, and then the checkpoints that new files cause.
func (b *bench) knowing(files int) (_ string, err error) {
	defer func() { err = errors.Join(err, os.RemoveAll(filepath.Join(b.dir, "daemon"))) }()
	box, err := b.watch(files)
	if err != nil {
		return "", err
	}
	if err := stop(box.daemon); err != nil {
		return "", err
	}
	address, err := freeAddress()
	if err != nil {
		return "", err
	}
	// A message is published only after its checkpoint has been saved.
	logged, began := newMessages(), time.Now()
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
	return fmt.Sprintf("restart %.2f s; from a rename through a checkpoint to a subscriber, %s", restart.Seconds(), latency), err
}
