package filesink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink/localdir"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// A remoteDir is a directory as a plain filestore.FileSystem, as HDFS would be. Each
// call that changes it goes through around.
type remoteDir struct {
	filestore.WritableStore
	filestore.FileSystem
	around func(call func() error) error
}

func newRemoteDir(fsys disk.FS, around func(call func() error) error) remoteDir {
	if around == nil {
		around = func(call func() error) error { return call() }
	}
	local := localdir.New(fsys)
	return remoteDir{local, local.WriteTraits().FileSystem, around}
}

func (r remoteDir) WriteTraits() filestore.WriteTraits { return filestore.WriteTraits{FileSystem: r} }

func (r remoteDir) Mkdir(ctx context.Context, folder string) error {
	return r.around(func() error { return r.FileSystem.Mkdir(ctx, folder) })
}

func (r remoteDir) Rename(ctx context.Context, from, to string) error {
	return r.around(func() error { return r.FileSystem.Rename(ctx, from, to) })
}

func (r remoteDir) Delete(ctx context.Context, path string) error {
	return r.around(func() error { return r.FileSystem.Delete(ctx, path) })
}

func (r remoteDir) Create(ctx context.Context, path string) (io.WriteCloser, error) {
	file := remoteFile{around: r.around}
	err := r.around(func() (err error) {
		file.WriteCloser, err = r.FileSystem.Create(ctx, path)
		return err
	})
	if err != nil && file.WriteCloser != nil {
		_ = file.Close()
	}
	return file, err
}

type remoteFile struct {
	io.WriteCloser
	around func(call func() error) error
}

func (f remoteFile) Write(p []byte) (n int, err error) {
	err = f.around(func() (err error) {
		n, err = f.WriteCloser.Write(p)
		return err
	})
	return n, err
}

// Each call in turn fails once, either before it takes effect or after.
func TestRemoteFileSystemSurvivesLostRequestsAndReplies(t *testing.T) {
	for name, job := range map[string]testJob{
		"atomic":  {Options: Options{Overwrite: true, PartitionBy: []string{"k"}}},
		"rolling": {Options: Options{RollInterval: time.Hour, PartitionBy: []string{"k"}}, sealed: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			root := crashRoot(t)
			for step, reached := int64(0), true; reached; step++ {
				var calls atomic.Int64
				job.Path, job.rounds, job.Store = fmt.Sprint(root, "/", step, "/out"), [][]string{{"o,l,d"}}, nil
				if job.Overwrite {
					job.mustComplete(t)
				} else {
					job = job.on(newFakeState("state"))
				}
				job.rounds = crashRounds
				job.Store = newRemoteDir(disk.OS{}, func(call func() error) error {
					if calls.Add(1) != step/2+1 {
						return call()
					}
					if step%2 == 1 {
						_ = call()
					}
					return filestore.ErrUnavailable
				})
				if err := errors.Join(job.run(), job.complete()); err != nil {
					t.Fatalf("step %d: %v", step, err)
				}
				if beside, _ := os.ReadDir(filepath.Dir(job.Path)); len(beside) != 1 {
					t.Fatalf("step %d left %v", step, beside)
				}
				reached = calls.Load() > step/2
			}
		})
	}
}

func TestRemoteOutageEndsARunAfterGiveUp(t *testing.T) {
	job := newJob(t, []string{"a"})
	job.GiveUp = time.Millisecond
	job.Store = newRemoteDir(disk.OS{}, func(func() error) error { return filestore.ErrUnavailable })
	expect.Error(t, job.run(), "gave up after", "GiveUp")
}

// With no lock to keep it out, a second run goes from start to end just before each call of the first.
func TestOfTwoRemoteRunsOneOutputIsLeftWhole(t *testing.T) {
	root, explained := crashRoot(t), false
	for _, overwrite := range []bool{false, true} {
		for step, met := 1, true; met; step++ {
			options := Options{Path: fmt.Sprint(root, "/", overwrite, step), Overwrite: overwrite, PartitionBy: []string{"k"}}
			first := testJob{Options: options, rounds: [][]string{{"a,first", "b,first"}}}
			second := testJob{Options: options, rounds: [][]string{{"c,second"}}, remote: true}
			if overwrite {
				testJob{Options: options, rounds: [][]string{{"o,ld"}}}.mustComplete(t)
			}
			var mu sync.Mutex
			var secondErr error
			calls := 0
			first.Store = newRemoteDir(disk.OS{}, func(call func() error) error {
				mu.Lock()
				defer mu.Unlock()
				calls++
				if calls == step {
					secondErr = second.run()
				}
				return call()
			})
			firstErr := first.run()
			met = calls >= step
			firstStands, secondStands := firstErr == nil && first.complete() == nil, met && secondErr == nil && second.complete() == nil
			if !firstStands && !secondStands || !overwrite && met && firstErr == nil && secondErr == nil {
				t.Fatalf("overwrite %v, step %d: the runs gave %v and %v, and left %q", overwrite, step, firstErr, secondErr, listTree(options.Path))
			}
			expect.NoError(t, manifestIsTrue(options.Path))
			explained = explained || strings.Contains(fmt.Sprint(firstErr), "another run has taken over")
		}
	}
	if !explained {
		t.Error("the run that lost was never told why")
	}
}

type noWriting struct{ filestore.WritableStore }

func (noWriting) WriteTraits() filestore.WriteTraits { return filestore.WriteTraits{} }

func TestStoreMustSuitThePath(t *testing.T) {
	job := newJob(t, []string{"a"})
	job.Path = "hdfs://user:secret@host/out"
	for _, err := range []error{job.run(), job.on(newFakeState("state")).run()} {
		expect.Equal(t, fmt.Sprint(err), "output: the path is not in the output's store: a URL needs the Store of its scheme")
	}
	job.Path, job.Store = "out", noWriting{localdir.New(disk.OS{})}
	expect.Error(t, job.run(), "either Objects")
	expectTree(t, ".")
}
