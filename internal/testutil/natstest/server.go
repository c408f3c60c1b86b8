// Package natstest starts real NATS servers for tests, alone or as a cluster,
// in the test's process or as processes that can be killed. It needs only Go:
// such a process is the test binary, started again.
package natstest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/loopback"
)

// timeout is how long anything here may take on a loaded machine.
const timeout = 90 * time.Second

const configVariable = "STREAMER_NATSTEST_CONFIG"

// init turns a spawned test binary into a server, which runs until its parent ends.
func init() {
	config := os.Getenv(configVariable)
	if config == "" {
		return
	}
	if _, err := serve(config); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// A Server is a JetStream server on a loopback port. It stops with the test.
type Server struct {
	// Name is the server's name, URL is nats://HOST:PORT, and Dir is its storage.
	Name, URL, Dir string

	t      testing.TB
	config string
	launch func(config string) (stop func(), err error)
	stop   func()
}

// Start runs a server in this process. config adds lines to its configuration file.
func Start(t testing.TB, config ...string) *Server { return newServer(t, serve, "solo", config) }

// Spawn is Start with a process of its own, which Kill ends by SIGKILL.
func Spawn(t testing.TB, config ...string) *Server { return newServer(t, spawn, "solo", config) }

func newServer(t testing.TB, launch func(string) (func(), error), name string, config []string) *Server {
	t.Helper()
	address, dir := FreeAddress(t), t.TempDir()
	s := &Server{
		Name: name, URL: "nats://" + address, Dir: filepath.Join(dir, "store"),
		t: t, config: filepath.Join(dir, "server.conf"), launch: launch,
	}
	text := fmt.Sprintf("server_name: %s\nlisten: %q\nstore_dir: %q\njetstream: true\n%s\n",
		name, address, filepath.ToSlash(s.Dir), strings.Join(config, "\n"))
	expect.NoError(t, os.WriteFile(s.config, []byte(text), 0o600))
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// Kill stops the server, if it runs.
func (s *Server) Kill() {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Restart starts the server again, with the same port and storage.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	var err error
	s.stop, err = s.launch(s.config)
	expect.NoError(s.t, err)
}

func serve(config string) (stop func(), err error) {
	options, err := server.ProcessConfigFile(config)
	if err != nil {
		return nil, err
	}
	options.NoLog, options.NoSigs = true, true
	running, err := server.NewServer(options)
	if err != nil {
		return nil, err
	}
	running.Start()
	if !running.ReadyForConnections(timeout) {
		running.Shutdown()
		return nil, errors.New("the NATS server did not start")
	}
	return func() {
		running.Shutdown()
		running.WaitForShutdown()
	}, nil
}

func spawn(config string) (stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), configVariable+"="+config)
	cmd.Stderr = os.Stderr
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "ready\n" {
		stop()
		return nil, fmt.Errorf("the NATS server did not start: %s", line)
	}
	return stop, nil
}

// FreeAddress returns the HOST:PORT of a loopback.Port.
func FreeAddress(t testing.TB) string { return "127.0.0.1:" + loopback.Port(t) }
