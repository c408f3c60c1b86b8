package main

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// timeout bounds every wait. Only a measurement that fails reaches it.
const timeout = 5 * time.Minute

// A processLog collects what a process logs, and notices when a daemon has caught up.
type processLog struct {
	mu       sync.Mutex
	text     strings.Builder
	caughtUp chan struct{}
	once     sync.Once
}

func newProcessLog() *processLog { return &processLog{caughtUp: make(chan struct{})} }

func (l *processLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text.Write(p)
	if strings.Contains(l.text.String(), "caught up") {
		l.once.Do(func() { close(l.caughtUp) })
	}
	return len(p), nil
}

func (l *processLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *processLog) awaitCaughtUp() error {
	select {
	case <-l.caughtUp:
		return nil
	case <-time.After(timeout):
		return errors.New("the daemon did not catch up")
	}
}

func stop(daemon *exec.Cmd) error {
	return errors.Join(daemon.Process.Signal(os.Interrupt), daemon.Wait())
}

// backlog times `streamer run` as it starts, reads the files that are there, and exits.
func (b *bench) backlog(t trial) (timing, error) {
	// A daemon cannot sort, keeps its last windows open, and writes a rank again when it changes.
	if t.stdin || slices.Contains(t.flags, "--sort") || slices.Contains(t.flags, "--window") || slices.Contains(t.flags, "--top") {
		return timing{}, nil
	}
	flags := append([]string{"run", "--state", filepath.Join(t.out, ".state")}, t.streamerFlags()...)
	return b.repeat(t, func() *exec.Cmd { return exec.Command(b.binary, flags...) }, func(daemon *exec.Cmd, logged *processLog) error {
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
