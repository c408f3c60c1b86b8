//go:build unix

package filesink

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestOutputHasMorePartitionsThanDescriptors(t *testing.T) {
	job := testJob{Options: Options{PartitionBy: []string{"k"}}, rounds: make([][]string, 3)}
	for i := range 6000 {
		job.rounds[i/2000] = append(job.rounds[i/2000], fmt.Sprintf("%d,%d%s", i%2000, i, strings.Repeat(" ", i/2000*2500)))
	}
	var limit syscall.Rlimit
	expect.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	expect.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 256, Max: limit.Max}))
	defer func() { expect.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)) }()

	job.Path = crashRoot(t)
	job.mustComplete(t)
	if names, _ := visibleFiles(job.Path); len(names) != 2000 {
		t.Errorf("2000 partitions made %d parts", len(names))
	}
	job.Path, job.Compress = crashRoot(t), Gzip
	job.on(newFakeState("state")).mustComplete(t)
}

func TestOutputAndStateOnDifferentMounts(t *testing.T) {
	if !disk.IsMount("/dev/shm") {
		t.Skip("there is no second mount at /dev/shm")
	}
	store, err := checkpoint.Open(t.TempDir())
	expect.NoError(t, err)
	defer store.Close()
	testJob{Options: Options{Path: crashRoot(t)}, rounds: crashRounds, store: store}.mustComplete(t)
	expect.Error(t, Check(t.Context(), Options{Path: "/dev/shm"}, AtomicRun), "mount point")
}

func TestOutputThatIsReadOnly(t *testing.T) {
	job, state := newJob(t, []string{"a"}), newFakeState("state")
	expect.NoError(t, os.Mkdir("locked", 0o555))
	if disk.Writable("locked") == nil {
		t.Skip("permissions do not bind this user")
	}
	job.Path = "locked/out"
	for _, err := range []error{job.run(), job.on(state).run(), Check(t.Context(), job.Options, LaterRun)} {
		expect.Error(t, err, "make it writable")
	}
	expect.NoError(t, os.Chmod("locked", 0o755))
	job.on(state).mustComplete(t)
}

func TestOverwriteKeepsLinksAndPermissions(t *testing.T) {
	job := newJob(t, []string{"a"})
	job.Overwrite = true
	expect.NoError(t, errors.Join(os.Mkdir("real", 0o700), os.WriteFile("real.txt", []byte("old"), 0o600)))
	for link, mode := range map[string]os.FileMode{"link": 0o700, "link.txt": 0o600} {
		target := "real" + filepath.Ext(link)
		expect.NoError(t, os.Symlink(target, link))
		job.Path = link
		expect.NoError(t, errors.Join(job.run(), job.run()))
		job.Path = target
		expect.NoError(t, job.complete())
		if info, err := os.Stat(link); err != nil || info.Mode().Perm() != mode {
			t.Errorf("%s: got %v, %v, want the mode %v", link, info, err, mode)
		}
	}
	job.Inputs = []string{"link/part-00000.txt"}
	job.Path = "real"
	expect.Error(t, job.run(), "the input")
}

func TestOutputToAPipe(t *testing.T) {
	job := newJob(t, []string{"a", strings.Repeat("b", 200_000)}, []string{"c"})
	expect.NoError(t, syscall.Mkfifo("pipe", 0o600))
	through := func(read func(*os.File) error) error {
		done := make(chan error)
		go func() {
			pipe, err := os.Open("pipe")
			done <- errors.Join(err, read(pipe), pipe.Close())
		}()
		job := job
		job.Path = "pipe"
		return errors.Join(job.run(), <-done)
	}
	for _, job.Path = range []string{"a.txt", "a.sealed", "a.txt.gz"} {
		job.sealed = job.Path == "a.sealed"
		if job.Path == "a.txt.gz" {
			job.Compress = Gzip
		} else if err := through(func(*os.File) error { return nil }); !errors.Is(err, syscall.EPIPE) {
			t.Errorf("%s: a closed pipe gave %v", job.Path, err)
		}
		expect.NoError(t, through(func(pipe *os.File) error {
			content, err := io.ReadAll(pipe)
			return errors.Join(err, os.WriteFile(job.Path, content, 0o666))
		}))
		expect.NoError(t, job.complete())
	}
}
