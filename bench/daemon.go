package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const patience = 5 * time.Minute

// messages gathers what a process logs.
type messages struct {
	mu       sync.Mutex
	text     strings.Builder
	caughtUp chan struct{}
	once     sync.Once
}

func newMessages() *messages { return &messages{caughtUp: make(chan struct{})} }

func (m *messages) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.text.Write(p); strings.Contains(m.text.String(), "caught up") {
		m.once.Do(func() { close(m.caughtUp) })
	}
	return len(p), nil
}

func (m *messages) String() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.text.String()
}

func (m *messages) awaitCaughtUp() error {
	select {
	case <-m.caughtUp:
		return nil
	case <-time.After(patience):
		return errors.New("the daemon did not catch up")
	}
}

func stop(daemon *exec.Cmd) error {
	return errors.Join(daemon.Process.Signal(os.Interrupt), daemon.Wait())
}

// backlog times run from its start, through the files that are there, to its exit.
func (b *bench) backlog(t trial) (timing, error) {
	// A daemon cannot sort, and keeps its last windows open.
	if t.stdin || slices.Contains(t.flags, "--sort") || slices.Contains(t.flags, "--window") {
		return timing{}, nil
	}
	flags := append([]string{"run", "--state", filepath.Join(t.out, ".state")}, t.streamerFlags()...)
	return b.repeat(t, func() *exec.Cmd { return exec.Command(b.binary, flags...) }, func(daemon *exec.Cmd, logged *messages) error {
		return errors.Join(logged.awaitCaughtUp(), stop(daemon))
	})
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// An inbox is a watched folder, with the daemon that watches it.
type inbox struct {
	dir    string
	daemon *exec.Cmd
}

// watch starts a daemon on a folder that has so many files, and lets it read them.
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
	logged := newMessages()
	box.daemon = exec.Command(b.binary, append([]string{"run", "in", "--where", `line != "old"`}, flags...)...)
	box.daemon.Dir, box.daemon.Stderr = box.dir, logged
	if err := box.daemon.Start(); err != nil {
		return nil, err
	}
	if err := logged.awaitCaughtUp(); err != nil {
		return nil, errors.Join(err, stop(box.daemon), errors.New(logged.String()))
	}
	settle()
	time.Sleep(3 * time.Second) // for the old files to settle
	return box, nil
}

// latency renames files in, one by one, and times each until it has arrived.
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
		case <-time.After(patience):
			return "", errors.New("a file's record never arrived")
		}
	}
	return fmt.Sprintf("median %.1f ms, p99 %.1f ms", percentile(milliseconds, 50), percentile(milliseconds, 99)), nil
}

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

func (b *bench) partLatency() (_ string, err error) {
	// A part can follow the last only after the roll interval.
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
