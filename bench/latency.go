package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// An inbox is a folder, with the daemon that watches it.
type inbox struct {
	dir    string
	daemon *exec.Cmd
}

// watch fills a new inbox with a number of finished files, and waits until its daemon has read them.
func (b *bench) watch(finished int, flags ...string) (*inbox, error) {
	box := &inbox{dir: filepath.Join(b.dir, "daemon")}
	if err := errors.Join(os.RemoveAll(box.dir), os.MkdirAll(filepath.Join(box.dir, "in"), 0o755)); err != nil {
		return nil, err
	}
	for i := range finished {
		if err := os.WriteFile(filepath.Join(box.dir, "in", fmt.Sprintf("old-%d.log", i)), []byte("old\n"), 0o644); err != nil {
			return nil, err
		}
	}
	logged := newProcessLog()
	box.daemon = exec.Command(b.binary, append([]string{"run", "in", "--where", `line != "old"`}, flags...)...)
	box.daemon.Dir, box.daemon.Stderr = box.dir, logged
	if err := box.daemon.Start(); err != nil {
		return nil, err
	}
	if err := logged.awaitCaughtUp(); err != nil {
		return nil, errors.Join(err, stop(box.daemon), errors.New(logged.String()))
	}
	quiesce()
	time.Sleep(3 * time.Second) // for the old files to settle
	return box, nil
}

// latency renames files into the inbox one by one, and times each until its record is
// reported on arrived.
func (box *inbox) latency(arrived <-chan struct{}) (string, error) {
	const files, pause = 300, 25 * time.Millisecond
	var milliseconds []float64
	for i := range files {
		draft := filepath.Join(box.dir, "draft")
		if err := os.WriteFile(draft, fmt.Appendf(nil, "new %d\n", i), 0o644); err != nil {
			return "", err
		}
		time.Sleep(pause)
		began := time.Now()
		if err := os.Rename(draft, filepath.Join(box.dir, "in", fmt.Sprintf("new-%d.log", i))); err != nil {
			return "", err
		}
		select {
		case <-arrived:
			milliseconds = append(milliseconds, time.Since(began).Seconds()*1000)
		case <-time.After(timeout):
			return "", errors.New("a file's record never arrived")
		}
	}
	return fmt.Sprintf("median %.1f ms, p99 %.1f ms", percentile(milliseconds, 50), percentile(milliseconds, 99)), nil
}

// subscriberLatency measures the latency to a NATS subscriber. If the inbox has finished
// files, it also measures the CPU time that watching them takes.
func (b *bench) subscriberLatency(finished int) (_ string, err error) {
	address, err := freeAddress()
	if err != nil {
		return "", err
	}
	box, err := b.watch(finished, "--serve-nats", address, "-o", "nats://"+address+"/lines")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, stop(box.daemon)) }()
	arrived := make(chan struct{}, 1)
	connection, err := subscribe(address, func(jetstream.Msg) { arrived <- struct{}{} })
	if err != nil {
		return "", err
	}
	defer connection.Close()
	figures, err := box.latency(arrived)
	if err != nil || finished == 0 {
		return figures, err
	}
	const idle = 60 * time.Second
	before, err := cpuTime(box.daemon.Process.Pid)
	time.Sleep(idle)
	after, afterErr := cpuTime(box.daemon.Process.Pid)
	return fmt.Sprintf("%s; idle, %.1f%% of a core", figures, 100*float64(after-before)/float64(idle)), errors.Join(err, afterErr)
}

func subscribe(address string, handle jetstream.MessageHandler) (*nats.Conn, error) {
	ctx := context.Background()
	connection, err := nats.Connect(address)
	if err != nil {
		return nil, err
	}
	js, _ := jetstream.New(connection) // fails only on options
	stream, err := js.StreamNameBySubject(ctx, "lines")
	if err != nil {
		return nil, err
	}
	consumer, err := js.OrderedConsumer(ctx, stream, jetstream.OrderedConsumerConfig{})
	if err != nil {
		return nil, err
	}
	_, err = consumer.Consume(handle)
	return connection, err
}

// partLatency measures the latency to a part in an output directory.
func (b *bench) partLatency() (_ string, err error) {
	// Parts are at least a roll interval apart, so that must be shorter than the time between files.
	box, err := b.watch(0, "-o", "out/", "--roll-interval", "10ms")
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, stop(box.daemon)) }()
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return "", err
	}
	defer watcher.Close()
	if err := watcher.Add(filepath.Join(box.dir, "out")); err != nil {
		return "", err
	}
	arrived := make(chan struct{}, 1)
	go func() {
		for event := range watcher.Events {
			if event.Has(fsnotify.Create) && strings.HasPrefix(filepath.Base(event.Name), "part-") {
				arrived <- struct{}{}
			}
		}
	}()
	return box.latency(arrived)
}
