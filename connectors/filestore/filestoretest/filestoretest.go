// Package filestoretest is the conformance suite for stores of files. A store that
// passes TestReading works as an input, and one that passes TestWriting as an output,
// with every record exactly once through crashes.
//
// Both first check each operation against the contract in package filestore, and then
// run real pipelines on the store and crash them at every step of a commit. The
// program in examples/custom-store shows a store with its test.
package filestoretest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/disk"
)

// A scenario is one subtest, with a folder of its own that does not exist yet.
type scenario struct {
	*testing.T
	ctx    context.Context
	store  filestore.Store
	folder string
}

// scenarios gives each subtest of a suite its folder.
type scenarios struct {
	store filestore.Store
	root  string
	count atomic.Int64
}

func newScenarios(t *testing.T, store filestore.Store, folder, prefix string) *scenarios {
	root, ok := store.Resolve(folder)
	if !ok {
		t.Fatalf("the store does not resolve the folder %q", folder)
	}
	return &scenarios{store: retryingStore{store}, root: root + "/" + prefix}
}

func (s *scenarios) newFolder() string { return fmt.Sprint(s.root, s.count.Add(1)) }

func (s *scenarios) run(t *testing.T, name string, test func(scenario)) {
	t.Run(name, func(t *testing.T) { test(scenario{T: t, ctx: t.Context(), store: s.store, folder: s.newFolder()}) })
}

func (s scenario) path(name string) string { return s.folder + "/" + name }

// succeeds ends the subtest if an operation failed.
func (s scenario) succeeds(what string, err error) {
	s.Helper()
	if err != nil {
		s.Fatalf("%s: %v", what, err)
	}
}

// fails ends the subtest unless an operation's error wraps one of the wanted ones.
func (s scenario) fails(what string, err error, wanted ...error) {
	s.Helper()
	if !slices.ContainsFunc(wanted, func(want error) bool { return errors.Is(err, want) }) {
		s.Fatalf("%s: got the error %v, want one of %q", what, err, wanted)
	}
}

func (s scenario) equal(what string, got, want []string) {
	s.Helper()
	if !slices.Equal(got, want) {
		s.Fatalf("%s: got %d, %.60q; want %d, %.60q", what, len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

func (s scenario) stat(name string) filestore.Info {
	s.Helper()
	info, err := s.store.Stat(s.ctx, s.path(name))
	s.succeeds("Stat of "+name, err)
	return info
}

// holds checks the content of a file.
func (s scenario) holds(name, want string) {
	s.Helper()
	got, err := readFile(s.ctx, s.store, s.stat(name))
	s.succeeds("reading "+name, err)
	s.equal("the content of "+name, []string{got}, []string{want})
}

// names returns, in order, the names of all files below the scenario's folder.
func (s scenario) names() []string {
	s.Helper()
	files, err := listFiles(s.ctx, s.store, filestore.ListOptions{Folder: s.folder})
	s.succeeds("List", disk.Ignore(err, fs.ErrNotExist))
	return namesOf(s.folder, files)
}

func namesOf(folder string, files []filestore.Info) (names []string) {
	for _, file := range files {
		names = append(names, strings.TrimPrefix(file.Path, folder+"/"))
	}
	return names
}

// listFiles returns the listed files in the order of their paths.
func listFiles(ctx context.Context, store filestore.Store, listing filestore.ListOptions) (files []filestore.Info, err error) {
	err = store.List(ctx, listing, func(info filestore.Info) error {
		files = append(files, info)
		return info.Err
	})
	slices.SortFunc(files, func(a, b filestore.Info) int { return strings.Compare(a.Path, b.Path) })
	return files, err
}

func readFile(ctx context.Context, store filestore.Store, info filestore.Info) (string, error) {
	content, err := openRetrying(ctx, store.Open, info)
	if err != nil {
		return "", err
	}
	data := make([]byte, info.Size)
	_, err = io.ReadFull(io.NewSectionReader(content, 0, info.Size), data)
	return string(data), errors.Join(err, content.Close())
}
