// Package disktest is a file system that fails at a chosen step, and on a power
// cut forgets what was not synced. It works on a real directory, so that the
// code under test can read as usual, and keeps a model of what is durable.
package disktest

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/streamer/streamer/internal/base/disk"
)

// ErrCrash is the error of every step from a crash until Reboot.
var ErrCrash = errors.New("simulated crash")

// An FS is a disk.FS for the paths below one directory.
type FS struct {
	// NoExchange makes it a file system that cannot replace a directory.
	NoExchange bool
	// SkipSync names one of Syncs, which then does nothing.
	SkipSync string

	mu        sync.Mutex
	path      string
	root      *node
	journal   []*change
	syncs     map[string]bool
	stepsLeft int // until the step that fails
	fault     error
	failed    bool
}

// New returns a file system on a directory, which must be empty.
func New(dir string) *FS { return &FS{path: dir, root: newDir(), syncs: map[string]bool{}} }

// FailAt makes a step, counted from now and from 1, fail with err. If that is ErrCrash, so do all later ones.
func (f *FS) FailAt(step int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stepsLeft, f.fault, f.failed = step, err, false
}

// Failed reports whether the step given to FailAt has been reached.
func (f *FS) Failed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failed
}

// Syncs names the syncs made so far, each by its callers and the kind of its path.
func (f *FS) Syncs() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.syncs))
}

// Step calls do as one step, unless that is to fail. It lets a test count other
// durable work, such as a store's, among the steps.
func (f *FS) Step(do func() error) error {
	return f.step(do, func() {})
}

// step calls do or, at the step that is to fail, failPartly, which leaves what such a failure would.
func (f *FS) step(do func() error, failPartly func()) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failed && errors.Is(f.fault, ErrCrash) {
		return ErrCrash
	}
	f.stepsLeft--
	if f.stepsLeft == 0 {
		f.failed = true
		failPartly()
		return f.fault
	}
	return do()
}

// edit is a step that changes names, on the real disk and then in the model.
func (f *FS) edit(onDisk func() error, inModel func() []link) error {
	return f.Step(func() error {
		if err := onDisk(); err != nil {
			return err
		}
		f.record(inModel())
		return nil
	})
}

// Create implements disk.FS.
func (f *FS) Create(name string, perm fs.FileMode) (disk.File, error) {
	created := &file{fs: f, name: name, node: &node{}}
	return created, f.edit(
		func() (err error) { created.File, err = disk.OS{}.Create(name, perm); return err },
		func() []link { return []link{f.link(name, created.node)} })
}

// Append implements disk.FS.
func (f *FS) Append(name string) (disk.File, error) {
	opened := &file{fs: f, name: name}
	return opened, f.Step(func() (err error) {
		opened.File, err = disk.OS{}.Append(name)
		if err == nil {
			opened.node = f.find(name)
		}
		return err
	})
}

// Mkdir implements disk.FS.
func (f *FS) Mkdir(name string, perm fs.FileMode) error {
	return f.edit(
		func() error { return os.Mkdir(name, perm) },
		func() []link { return []link{f.link(name, newDir())} })
}

// Rename implements disk.FS.
func (f *FS) Rename(from, to string) error {
	return f.edit(
		func() error { return disk.OS{}.Rename(from, to) },
		func() []link { return []link{f.link(to, f.find(from)), f.link(from, nil)} })
}

// Replace implements disk.FS.
func (f *FS) Replace(from, to string) error {
	info, err := os.Stat(from)
	directory := err == nil && info.IsDir()
	if directory && f.NoExchange {
		return errors.ErrUnsupported
	}
	return f.edit(
		func() error { return disk.OS{}.Replace(from, to) },
		func() []link {
			var left *node
			if directory {
				left = f.find(to)
			}
			return []link{f.link(to, f.find(from)), f.link(from, left)}
		})
}

// Remove implements disk.FS.
func (f *FS) Remove(name string) error {
	return f.edit(func() error { return os.Remove(name) }, func() []link { return []link{f.link(name, nil)} })
}

// RemoveAll implements disk.FS.
func (f *FS) RemoveAll(name string) error {
	if _, err := os.Lstat(name); err != nil {
		return nil
	}
	return f.edit(func() error { return os.RemoveAll(name) }, func() []link { return []link{f.link(name, nil)} })
}

// SyncDir implements disk.FS.
func (f *FS) SyncDir(name string) error {
	return f.Step(func() error {
		if _, err := os.Stat(name); err != nil || f.skips(name) {
			return err
		}
		dir := f.find(name)
		for _, change := range f.journal {
			change.durable = change.durable || change.links[0].dir == dir
		}
		return nil
	})
}

// varying matches what differs between the paths of one kind: numbers, and the random name of a run's folder.
var varying = regexp.MustCompile(`\.streamer/\w{12}|\d+`)

// skips notes a sync, and reports whether to leave it out.
func (f *FS) skips(name string) bool {
	var site strings.Builder
	site.WriteString(varying.ReplaceAllString(strings.TrimPrefix(name, f.path), "N"))
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	for n, more := 0, true; more && n < 3; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if decidesToSync(frame) {
			fmt.Fprintf(&site, " < %s:%d", filepath.Base(frame.File), frame.Line)
			n++
		}
	}
	f.syncs[site.String()] = true
	return site.String() == f.SkipSync
}

// relays matches the files that only pass a sync on, and so do not tell one from another.
var relays = regexp.MustCompile(`/(disktest|localdir|retry)/[^/]*$|/connection\.go$|_test\.go$`)

func decidesToSync(frame runtime.Frame) bool {
	return strings.Contains(frame.Function, "streamer/") && !relays.MatchString(frame.File)
}

type file struct {
	disk.File
	fs   *FS
	name string
	node *node
}

func (f *file) Write(p []byte) (n int, err error) {
	write := func(p []byte) (err error) {
		n, err = f.File.Write(p)
		f.node.content = append(f.node.content, p[:n]...)
		return err
	}
	err = f.fs.step(func() error { return write(p) }, func() { _ = write(p[:len(p)/2]) })
	return n, err
}

func (*file) StartSync() {}

// Sync fails as Linux does: it drops the data, and succeeds if it is tried again.
func (f *file) Sync() error {
	return f.fs.step(func() error {
		if !f.fs.skips(f.name) {
			f.node.synced = len(f.node.content)
		}
		return nil
	}, func() {
		if !errors.Is(f.fs.fault, ErrCrash) {
			clear(f.node.content[f.node.synced:])
		}
	})
}
