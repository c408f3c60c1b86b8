package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// A daemon is the built command, of which one process runs at a time.
type daemon struct {
	t           *testing.T
	dir, binary string
	env, flags  []string

	process *exec.Cmd
	ended   chan struct{}
}

func newDaemon(t *testing.T, dir string, env, flags []string) *daemon {
	d := &daemon{t: t, dir: dir, binary: filepath.Join(dir, "streamer"), env: env, flags: flags}
	if said, err := exec.Command("go", "build", "-o", d.binary, "github.com/streamer/streamer/cmd/streamer").CombinedOutput(); err != nil {
		t.Fatalf("building the command, which needs the repository as the current directory: %v\n%s", err, said)
	}
	t.Cleanup(func() {
		if d.process != nil {
			_ = d.process.Process.Kill()
			<-d.ended
		}
	})
	return d
}

func (d *daemon) start(command string) {
	log, err := os.Create(filepath.Join(d.dir, "log"))
	must(d.t, err)
	defer log.Close()
	process, ended := exec.Command(d.binary, append([]string{command}, d.flags...)...), make(chan struct{})
	process.Dir, process.Env, process.Stderr = d.dir, d.env, log
	must(d.t, process.Start())
	d.process, d.ended = process, ended
	go func() {
		_ = process.Wait() // the exit code tells
		close(ended)
	}()
}

func (d *daemon) log() []byte {
	said, _ := os.ReadFile(filepath.Join(d.dir, "log"))
	return said
}

func (d *daemon) hasEnded() bool {
	select {
	case <-d.ended:
		return true
	default:
		return false
	}
}

func (d *daemon) awaitWatching() {
	if !eventually(func() bool { return d.hasEnded() || bytes.Contains(d.log(), []byte("watching")) }) || d.hasEnded() {
		d.t.Fatalf("the daemon did not start:\n%s", d.log())
	}
}

// live starts the daemon and returns when it is to die: while it starts, soon after
// that, soon after it has published or, now and then, once files have had time to settle.
func (d *daemon) live(random *rand.Rand, published func() bool) {
	d.start("run")
	switch fate := random.IntN(100); {
	case fate < 20:
		time.Sleep(upTo(random, 80*time.Millisecond))
	case fate < 60:
		d.awaitWatching()
		time.Sleep(upTo(random, 200*time.Millisecond))
	case fate < 98:
		began := time.Now()
		eventually(func() bool { return published() || time.Since(began) > settle })
		time.Sleep(upTo(random, 200*time.Millisecond))
	default:
		time.Sleep(settle + upTo(random, time.Second))
	}
}

func (d *daemon) kill() {
	_ = d.process.Process.Kill()
	if <-d.ended; d.process.ProcessState.Exited() {
		d.t.Fatalf("the daemon ended by itself:\n%s", d.log())
	}
}

func (d *daemon) stop() {
	must(d.t, d.process.Process.Signal(syscall.SIGTERM))
	d.awaitSuccess()
}

func (d *daemon) awaitSuccess() {
	if !eventually(d.hasEnded) || !d.process.ProcessState.Success() {
		d.t.Fatalf("streamer %s did not end well:\n%s", d.process.Args[1], d.log())
	}
}

// usage returns the KiB of resident memory and the open descriptors, where Linux tells.
func (d *daemon) usage() (resident, open int, ok bool) {
	proc := fmt.Sprint("/proc/", d.process.Process.Pid)
	pages, _ := os.ReadFile(proc + "/statm")
	descriptors, _ := os.ReadDir(proc + "/fd")
	_, err := fmt.Sscan(string(pages), new(int), &resident)
	return resident * os.Getpagesize() >> 10, len(descriptors), err == nil
}
