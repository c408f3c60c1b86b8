package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// waitLimit bounds every wait. Only a failing test reaches it.
const waitLimit = 2 * time.Minute

// binary is the command, built once for all tests.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "streamer-e2e-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "streamer")
	if runtime.GOOS == "windows" {
		binary += ".exe"
	}
	if output, err := exec.Command("go", "build", "-o", binary, "../cmd/streamer").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building the command: %v\n%s", err, output))
	}
	// The sources are listed here and examined by touchSources, which tells the test
	// cache that the results depend on them.
	_ = filepath.WalkDir("..", func(path string, _ fs.DirEntry, _ error) error {
		if ext := filepath.Ext(path); ext == ".go" || ext == ".s" || ext == ".mod" {
			sources = append(sources, path)
		}
		return nil
	})
	m.Run()
}

var (
	sources      []string
	touchSources = sync.OnceFunc(func() {
		for _, path := range sources {
			_, _ = os.Stat(path)
		}
	})
)

// environment keeps the command away from the machine's own settings and credentials.
func environment(home string) []string {
	touchSources()
	return []string{
		"PATH=" + filepath.Dir(binary) + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + home, "SYSTEMROOT=" + os.Getenv("SYSTEMROOT"), "AWS_EC2_METADATA_DISABLED=true",
		// These are malformed, so that a gs:// or Azure URL is refused unless a test names its own server.
		"STORAGE_EMULATOR_HOST=none://", "AZURE_STORAGE_CONNECTION_STRING=none",
	}
}

// A workdir is an empty directory in which a test runs the command.
type workdir struct {
	t   *testing.T
	dir string
	// env may be added to.
	env []string
}

func newWorkdir(t *testing.T) *workdir {
	dir := t.TempDir()
	return &workdir{t: t, dir: dir, env: environment(dir)}
}

func (w *workdir) path(name string) string { return filepath.Join(w.dir, filepath.FromSlash(name)) }

// write makes a file appear whole, with the folders that it needs.
func (w *workdir) write(name, content string) {
	w.t.Helper()
	hidden := filepath.Join(filepath.Dir(w.path(name)), ".writing")
	expect.NoError(w.t, os.MkdirAll(filepath.Dir(hidden), 0o777))
	expect.NoError(w.t, os.WriteFile(hidden, []byte(content), 0o666))
	expect.NoError(w.t, os.Rename(hidden, w.path(name)))
}

// lines returns the lines of the files that match a glob, in name order.
func (w *workdir) lines(glob string) (lines []string) {
	w.t.Helper()
	paths, err := filepath.Glob(w.path(glob))
	expect.NoError(w.t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		expect.NoError(w.t, err)
		lines = append(lines, splitLines(string(content))...)
	}
	return lines
}

func splitLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines
}

// run runs the command to its end, which must be exit code 0.
func (w *workdir) run(args ...string) *process {
	w.t.Helper()
	p := w.start(args...)
	p.exits(0)
	return p
}

// A process is one run of the command. It is killed, at the latest, when its test ends.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

func (w *workdir) start(args ...string) *process {
	w.t.Helper()
	return w.startProgram(binary, args...)
}

func (w *workdir) startProgram(program string, args ...string) *process {
	w.t.Helper()
	p := &process{t: w.t, cmd: exec.Command(program, args...), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = w.dir, w.env, &p.stdout, &p.stderr
	expect.NoError(w.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.ended)
	}()
	w.t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.ended
	})
	return p
}

// exits waits for the process to end, and checks its exit code.
func (p *process) exits(want int) {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(waitLimit):
		p.t.Fatalf("%q has not ended:\n%s", p.cmd.Args[1:], &p.stderr)
	}
	if got := p.cmd.ProcessState.ExitCode(); got != want {
		p.t.Fatalf("%q ended with code %d, want %d:\n%s", p.cmd.Args[1:], got, want, &p.stderr)
	}
}

// kill sends SIGKILL and waits. The process must not have failed by itself.
func (p *process) kill() {
	p.t.Helper()
	_ = p.cmd.Process.Kill()
	<-p.ended
	if p.cmd.ProcessState.ExitCode() > 0 && runtime.GOOS != "windows" {
		p.t.Fatalf("%q failed before it was killed:\n%s", p.cmd.Args[1:], &p.stderr)
	}
}

// stop sends SIGTERM to a daemon, once it is up, and waits for exit code 0.
func (p *process) stop() {
	p.t.Helper()
	p.logs("watching")
	expect.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.exits(0)
}

// await waits for a condition, and fails at once if the process ends without it.
func (p *process) await(what string, holds func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(waitLimit); !holds(); {
		select {
		case <-p.ended:
			if !holds() {
				p.t.Fatalf("%q ended before %s:\n%s", p.cmd.Args[1:], what, &p.stderr)
			}
		case <-time.After(5 * time.Millisecond):
			if time.Now().After(deadline) {
				p.t.Fatalf("%q: gave up waiting for %s:\n%s", p.cmd.Args[1:], what, &p.stderr)
			}
		}
	}
}

// logs waits for a text on standard error.
func (p *process) logs(text string) {
	p.t.Helper()
	p.await("the message "+text, func() bool { return strings.Contains(p.stderr.String(), text) })
}

// An output may be read while the process writes it.
type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

func (o *output) lines() []string { return splitLines(o.String()) }

// sharedData returns the absolute path of a public test file, or skips the test.
func sharedData(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", "shared", "data", name))
	expect.NoError(t, err)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("the public test data is absent: %v", err)
	}
	return path
}

// equalLines reports the first difference.
func equalLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s: line %d is %q, want %q (%d lines, want %d)", what, i+1, got[i], want[i], len(got), len(want))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s has %d lines, want %d", what, len(got), len(want))
	}
}
