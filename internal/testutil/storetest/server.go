// Package storetest gives tests real HDFS, SFTP, Cloud Storage and Azure servers on
// loopback ports, with static credentials. A test is skipped if .ci/run has not installed
// its server.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/filestore/filestoretest"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// A T is the part of a test that a server needs, so that a benchmark can start one too.
type T interface {
	Helper()
	Fatal(...any)
	Skip(...any)
	Cleanup(func())
	TempDir() string
}

// A Server is a running server. Its methods take whole URLs.
type Server struct {
	// URL is an empty folder or bucket, with no slash at its end.
	URL string
	// Env and Args point the command at the server, and nowhere else.
	Env, Args []string
	Store     filestore.WritableStore
	// Stop ends the server, and Start brings it back with its files and ports. GCS leaves them nil.
	Stop, Start func()

	t T
	// deliver is a filestoretest.PutFunc.
	deliver func(url string, content []byte) error
}

// untilReady outlasts a server's start on a loaded machine.
var untilReady = retry.Policy{FirstPause: 20 * time.Millisecond, MaxPause: 200 * time.Millisecond, Limit: 3 * time.Minute}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// installed returns the path of something that .ci/run installs, or skips the test.
func installed(t T, name string) string {
	t.Helper()
	cache, _ := os.UserCacheDir()
	path := filepath.Join(cache, "streamer-stores", name)
	if _, err := os.Stat(path); err != nil {
		t.Skip(path, "is not installed")
	}
	return path
}

// command returns a command that runs in dir, with none of the machine's settings.
func command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir}
	return cmd
}

// run starts a server that is one process, and returns once it listens on port.
func run(t T, dir, port, program string, args ...string) (stop func()) {
	var output bytes.Buffer
	cmd := command(dir, program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	must(t, cmd.Start())
	running, exited := context.WithCancel(context.Background())
	go func() {
		_ = cmd.Wait()
		exited()
	}()
	kill := func() {
		_ = cmd.Process.Kill()
		<-running.Done()
	}
	t.Cleanup(kill)
	err := untilReady.Do(running, func(context.Context) error {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		kill()
		t.Fatal(fmt.Sprintf("%s did not start: %v\n%s", program, err, &output))
	}
	return func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // Azurite saves its files only then
		defer time.AfterFunc(time.Minute, kill).Stop()
		<-running.Done()
	}
}

// Put delivers a file whole, in place of any other.
func (s *Server) Put(url, content string) {
	s.t.Helper()
	must(s.t, untilReady.Do(context.Background(), func(context.Context) error { return s.deliver(url, []byte(content)) }))
}

// Files returns the content of each file below a folder that is not hidden, by its name there.
func (s *Server) Files(folder string) (files map[string]string) {
	s.t.Helper()
	folder = strings.TrimSuffix(folder, "/")
	visible := func(url string) bool { return !strings.Contains(url[len(folder):], "/.") }
	must(s.t, untilReady.Do(context.Background(), func(ctx context.Context) error {
		files = map[string]string{}
		err := s.Store.List(ctx, filestore.ListOptions{Folder: folder, Enter: visible}, func(info filestore.Info) error {
			if !visible(info.Path) {
				return nil
			}
			content, err := s.Store.Open(ctx, info)
			if err != nil {
				return err
			}
			defer content.Close()
			data := make([]byte, info.Size)
			if _, err := io.ReadFull(io.NewSectionReader(content, 0, info.Size), data); err != nil {
				return errors.New(err.Error()) // even if the file has gone, the folder has not
			}
			files[info.Path[len(folder)+1:]] = string(data)
			return nil
		})
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
	return files
}

// Lines returns the lines of all parts below a folder, sorted.
func (s *Server) Lines(folder string) (lines []string) {
	s.t.Helper()
	for name, content := range s.Files(folder) {
		if strings.Contains("/"+name, "/part-") {
			for line := range strings.Lines(content) {
				lines = append(lines, strings.TrimSuffix(line, "\n"))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// Conforms runs the conformance suite, and checks that names which URLs and servers
// treat specially stay as they are.
func (s *Server) Conforms(t *testing.T) {
	filestoretest.TestReading(t, s.Store, s.URL+"/suite", s.deliver)
	filestoretest.TestWriting(t, s.Store, s.URL+"/suite")
	t.Run("names", func(t *testing.T) {
		want := map[string]string{}
		for _, name := range []string{"a b+c.txt", "100%25.txt", "why?.txt", "#1.txt", "k=v&w;x/größe <1>.txt", `"q" 'r'.txt`} {
			want[name] = name
			s.Put(s.URL+"/names +/"+name, name)
			info, err := s.Store.Stat(t.Context(), s.URL+"/names +/"+name)
			expect.NoError(t, err)
			expect.NoError(t, s.Store.Move(t.Context(), info, s.URL+"/moved +/"+name))
		}
		expect.Equal(t, s.Files(s.URL+"/moved +"), want)
	})
}
