package filestoretest

import (
	"context"
	"errors"
	"fmt"
	"io"
	iofs "io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
)

// A PutFunc delivers a file as another program would: whole, in one step, in the place
// of any file at that path, and with the folders that it needs.
type PutFunc func(path string, content []byte) error

// TestReading checks a store as an input. It works below folder, which must be empty
// or missing, and makes files there with put.
func TestReading(t *testing.T, store filestore.Store, folder string, put PutFunc) {
	all := newScenarios(t, store, folder, "in")
	for _, test := range []struct {
		name string
		run  func(reading)
	}{
		{"Resolve", reading.resolve}, {"Stat", reading.statFiles}, {"List", reading.list}, {"partial List", reading.listPartly},
		{"Open", reading.open}, {"changed file", reading.changed}, {"Remove", reading.remove}, {"Move", reading.move},
	} {
		all.run(t, test.name, func(s scenario) { test.run(reading{s, put}) })
	}
	all.run(t, "exactly once", func(s scenario) {
		s.succeeds("the source suite", flowtest.TestSource(func() flowtest.Source { return newSource(store, all.newFolder(), put) }))
	})
}

type reading struct {
	scenario
	putFunc PutFunc
}

func (r reading) put(name, content string) filestore.Info {
	r.Helper()
	r.succeeds("putting "+name, r.putFunc(r.path(name), []byte(content)))
	return r.stat(name)
}

func (r reading) resolve() {
	for _, path := range []string{r.folder, r.folder + "/"} {
		if got, ok := r.store.Resolve(path); !ok || got != r.folder {
			r.Errorf("Resolve(%q) = %q, %v; want %q", path, got, ok, r.folder)
		}
	}
	if got, ok := r.store.Resolve("no-such-scheme://host/file"); ok {
		r.Errorf("a URL of another scheme resolves to %q", got)
	}
}

func (r reading) statFiles() {
	if info := r.put("d/a", "12345"); info.Path != r.path("d/a") || info.Size != 5 || info.Kind != filestore.File || info.Modified.IsZero() {
		r.Errorf("a file of 5 bytes is described as %+v", info)
	}
	if info := r.put("empty", ""); info.Size != 0 {
		r.Errorf("an empty file is described as %+v", info)
	}
	_, err := r.store.Stat(r.ctx, r.path("d/b"))
	r.fails("Stat of a missing file", err, iofs.ErrNotExist)
	if info, err := r.store.Stat(r.ctx, r.path("d")); !errors.Is(err, iofs.ErrNotExist) && (err != nil || info.Kind != filestore.Folder) {
		r.Errorf("Stat of a folder gives %+v, %v; want a Folder or fs.ErrNotExist", info, err)
	}
}

func (r reading) list() {
	_, err := listFiles(r.ctx, r.store, filestore.ListOptions{Folder: r.folder})
	r.fails("List of a missing folder", err, iofs.ErrNotExist)

	want := []string{".hidden", "_SUCCESS", "a b+c%20", "d/e/f", "k=größe/x.csv"}
	for _, name := range want {
		r.put("in/"+name, name)
	}
	r.put("in2/beside", "not below in")
	files, err := listFiles(r.ctx, r.store, filestore.ListOptions{Folder: r.path("in")})
	r.succeeds("List", err)
	r.equal("the listed files", namesOf(r.path("in"), files), want)
	for i, listed := range files {
		// Otherwise the file would seem to change between a listing and a Stat.
		if info := r.stat("in/" + want[i]); info.Size != listed.Size || info.Tag != listed.Tag || info.ID != listed.ID || !info.Modified.Equal(listed.Modified) {
			r.Errorf("List gives %+v, but Stat %+v", listed, info)
		}
	}

	errEnough, visits := errors.New("enough"), 0
	err = r.store.List(r.ctx, filestore.ListOptions{Folder: r.folder}, func(filestore.Info) error {
		visits++
		return errEnough
	})
	r.fails("List whose visit fails", err, errEnough)
	if visits != 1 {
		r.Errorf("List went on after visit failed, to %d files", visits)
	}
}

// listPartly allows a store to list more than is wanted, but never less.
func (r reading) listPartly() {
	for _, name := range []string{"a1", "a2/x", "b/x", "c/y/z"} {
		r.put(name, name)
	}
	includes := func(listing filestore.ListOptions, visited []string, want ...string) {
		r.Helper()
		listing.Folder = r.folder
		files, err := listFiles(r.ctx, r.store, listing)
		r.succeeds("List", err)
		got := append(namesOf(r.folder, files), visited...)
		if slices.ContainsFunc(want, func(name string) bool { return !slices.Contains(got, name) }) {
			r.Errorf("got %q, want at least %q", got, want)
		}
	}
	includes(filestore.ListOptions{Prefix: "a"}, nil, "a1", "a2/x")
	includes(filestore.ListOptions{Enter: func(folder string) bool { return folder != r.path("b") }}, nil, "a1", "a2/x", "c/y/z")

	var first string
	errCut := errors.New("cut off")
	r.fails("List", r.store.List(r.ctx, filestore.ListOptions{Folder: r.folder}, func(info filestore.Info) error {
		first = info.Path
		return errCut
	}), errCut)
	includes(filestore.ListOptions{After: first}, []string{strings.TrimPrefix(first, r.folder+"/")}, "a1", "a2/x", "b/x", "c/y/z")
}

// openers returns the ways in which the store opens a file.
func (r reading) openers() map[string]opener {
	openers := map[string]opener{"Open": r.store.Open}
	if streamer := r.store.Traits().Streamer; streamer != nil {
		openers["Stream"] = streamer.Stream
	}
	return openers
}

type opener = func(context.Context, filestore.Info) (filestore.Content, error)

func (r reading) open() {
	const text = "0123456789"
	info := r.put("a", text)
	for name, open := range r.openers() {
		content, err := openRetrying(r.ctx, open, info)
		r.succeeds(name, err)
		for _, part := range [][2]int{{0, 3}, {3, 6}, {8, 10}, {1, 2}, {0, 10}} {
			got := make([]byte, part[1]-part[0])
			if n, err := content.ReadAt(got, int64(part[0])); string(got[:n]) != text[part[0]:part[1]] || err != nil && !errors.Is(err, io.EOF) {
				r.Errorf("after %s, ReadAt of bytes %d to %d gives %q, %v", name, part[0], part[1], got[:n], err)
			}
		}
		r.succeeds("Close", content.Close())
	}
}

// replace puts the file "a" and at once replaces it by one that holds "new". The two
// have the same size, unless the store has only sizes and times to tell them apart.
func (r reading) replace() (stale, current filestore.Info) {
	r.Helper()
	stale = r.put("a", "old")
	if stale.Tag == "" && stale.ID == 0 {
		stale = r.put("a", "longer")
	}
	current = r.put("a", "new")
	if current.Tag == stale.Tag && current.ID == stale.ID && current.Size == stale.Size {
		r.Fatalf("two versions of a file have the same Tag and ID: %+v", current)
	}
	return stale, current
}

func (r reading) changed() {
	stale, current := r.replace()
	for name, open := range r.openers() {
		content, err := openRetrying(r.ctx, open, stale)
		if err == nil {
			_, err = content.ReadAt(make([]byte, 3), 0)
			r.succeeds("Close", content.Close())
		}
		r.fails(name+" and ReadAt of a replaced file", err, filestore.ErrChanged)
	}
	r.holds("a", "new")

	r.succeeds("Remove", r.store.Remove(r.ctx, current))
	_, err := readFile(r.ctx, r.store, current)
	r.fails("reading a removed file", err, iofs.ErrNotExist, filestore.ErrChanged)
}

func (r reading) remove() {
	stale, current := r.replace()
	r.put("b", "other")
	r.fails("Remove of a replaced file", r.store.Remove(r.ctx, stale), filestore.ErrChanged)
	r.holds("a", "new")
	r.succeeds("Remove", r.store.Remove(r.ctx, current))
	r.equal("the files", r.names(), []string{"b"})
}

func (r reading) move() {
	stale, _ := r.replace()
	r.put("taken", "other")
	r.fails("Move of a replaced file", r.store.Move(r.ctx, stale, r.path("done/d/a")), filestore.ErrChanged)
	r.fails("Move to a path that is taken", r.store.Move(r.ctx, r.stat("a"), r.path("taken")), iofs.ErrExist)
	r.succeeds("Move to a new folder", r.store.Move(r.ctx, r.stat("a"), r.path("done/d/a")))
	r.equal("the files", r.names(), []string{"done/d/a", "taken"})
	r.holds("done/d/a", "new")
	r.holds("taken", "other")
}

// newSource returns a folder as an input, to which each Add puts one more file.
func newSource(store filestore.Store, folder string, put PutFunc) flowtest.Source {
	from := func(watch bool) func(*flow.Pipeline) flow.Stream[string] {
		return func(p *flow.Pipeline) flow.Stream[string] {
			return fs.From(p, codec.Lines(), fs.Input{
				Paths: []string{folder + "/"}, Stores: []filestore.Store{store},
				Watch: watch, Poll: 20 * time.Millisecond, Settle: 20 * time.Millisecond,
			})
		}
	}
	files := 0
	return flowtest.Source{Read: from(false), Watch: from(true), Add: func(records []string) error {
		files++
		return put(fmt.Sprintf("%s/%04d.txt", folder, files), []byte(strings.Join(records, "\n")+"\n"))
	}}
}
