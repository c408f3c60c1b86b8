package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// A daemon starts, kills and stops the streamer command. One process runs at a time.
type daemon struct {
	t           *testing.T
	timeline    *log.Logger
	dir, binary string
	env, flags  []string
	// user makes a process run as another user. It is nil for the soak's own.
	user *syscall.SysProcAttr
	// logFile takes what all the processes log. The current one's part begins at logStart.
	logFile  *os.File
	logStart int64

	process *exec.Cmd
	ended   chan struct{}
}

func newDaemon(s *soak) *daemon {
	d := &daemon{t: s.t, timeline: s.timeline, dir: s.dir, binary: filepath.Join(s.dir, "streamer"), env: s.outputs.s3.Env()}
	d.logFile = createLog(s.t, filepath.Join(s.dir, "daemon.log"))
	// Receipts are kept for a day by default, and the state levels off only after that time.
	d.flags = append(s.outputs.flags(), "in", "--select", "line", "--state", "state", "--keep-receipts", "20s")
	if s.stall > 0 {
		d.flags = append(d.flags, "--stall", s.stall.String())
	}
	if !s.events {
		d.flags = append(d.flags, "--events", "off")
	}
	d.install(s.binary)
	d.chooseUser()
	s.t.Logf("change events: %t; --stall: %v; writers pause for up to %v", s.events, s.stall, s.pause)
	s.t.Cleanup(func() {
		if d.process != nil {
			_ = d.process.Process.Kill()
			<-d.ended
		}
	})
	return d
}

// install puts the command into the soak's folder, where another user can run it.
// It builds the command if prebuilt is empty.
func (d *daemon) install(prebuilt string) {
	if prebuilt != "" {
		content, err := os.ReadFile(prebuilt)
		expect.NoError(d.t, err)
		expect.NoError(d.t, os.WriteFile(d.binary, content, 0o755))
		return
	}
	output, err := exec.Command("go", "build", "-o", d.binary, "github.com/streamer/streamer/cmd/streamer").CombinedOutput()
	if err != nil {
		d.t.Fatalf("building the command, which needs the repository as the current directory: %v\n%s", err, output)
	}
}

// chooseUser makes the daemon run as another user than the writers where that is possible.
// The daemon then cannot ask the system whether a writer still holds a file.
func (d *daemon) chooseUser() {
	user, err := otherUser(d.binary)
	if err != nil {
		d.t.Logf("the daemon runs as the same user as the writers: %v", err)
		return
	}
	d.user = user
	for _, name := range []string{"state", "out", "table"} {
		path := filepath.Join(d.dir, name)
		expect.NoError(d.t, os.Mkdir(path, 0o755))
		expect.NoError(d.t, os.Chown(path, nobody, nobody))
	}
	d.t.Logf("the daemon runs as user %d with no capabilities, and the writers as root", nobody)
}

// nobody is the id of the user and the group that own nothing.
const nobody = 65534

// start runs `streamer run` or `streamer replay` in the background.
func (d *daemon) start(command string) {
	d.timeline.Printf("daemon: starting %s", command)
	_, err := fmt.Fprintf(d.logFile, "--- %s streamer %s\n", time.Now().Format("15:04:05.000000"), command)
	expect.NoError(d.t, err)
	d.logStart, err = d.logFile.Seek(0, io.SeekEnd)
	expect.NoError(d.t, err)

	process, ended := exec.Command(d.binary, append([]string{command}, d.flags...)...), make(chan struct{})
	process.Dir, process.Env, process.Stderr, process.SysProcAttr = d.dir, d.env, d.logFile, d.user
	expect.NoError(d.t, process.Start())
	d.process, d.ended = process, ended
	go func() {
		_ = process.Wait() // callers look at ProcessState
		close(ended)
	}()
}

// log returns what the current process has logged.
func (d *daemon) log() []byte {
	file, err := os.Open(d.logFile.Name())
	expect.NoError(d.t, err)
	defer file.Close()
	text, err := io.ReadAll(io.NewSectionReader(file, d.logStart, math.MaxInt32))
	expect.NoError(d.t, err)
	return text
}

func (d *daemon) hasEnded() bool {
	select {
	case <-d.ended:
		return true
	default:
		return false
	}
}

// awaitWatching waits until the daemon logs that it has started.
func (d *daemon) awaitWatching() {
	if !eventually(func() bool { return d.hasEnded() || bytes.Contains(d.log(), []byte("watching")) }) || d.hasEnded() {
		d.t.Fatalf("the daemon did not start:\n%s", d.log())
	}
}

func (d *daemon) kill() {
	_ = d.process.Process.Kill()
	<-d.ended
	d.timeline.Print("daemon: killed")
	if d.process.ProcessState.Exited() {
		d.t.Fatalf("the daemon ended by itself:\n%s", d.log())
	}
}

func (d *daemon) stop() {
	expect.NoError(d.t, d.process.Process.Signal(syscall.SIGTERM))
	d.awaitSuccess()
}

func (d *daemon) awaitSuccess() {
	if !eventually(d.hasEnded) || !d.process.ProcessState.Success() {
		d.t.Errorf("streamer %s did not exit with status 0:\n%s", d.process.Args[1], d.log())
	}
}

// usage returns the process's resident memory in KiB and its number of open descriptors.
// It reads /proc, so ok is false on other systems than Linux.
func (d *daemon) usage() (resident, open int, ok bool) {
	proc := fmt.Sprint("/proc/", d.process.Process.Pid)
	pages, _ := os.ReadFile(proc + "/statm")
	descriptors, _ := os.ReadDir(proc + "/fd")
	_, err := fmt.Sscan(string(pages), new(int), &resident)
	return resident * os.Getpagesize() >> 10, len(descriptors), err == nil
}
