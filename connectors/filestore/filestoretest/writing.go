package filestoretest

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/operators"
)

// TestWriting checks a store as an output, with each ability that its WriteTraits
// declare. It works below folder, which must be empty or missing, and reads back
// through the store's Stat, List and Open.
func TestWriting(t *testing.T, store filestore.WritableStore, folder string) {
	all, traits := newScenarios(t, store, folder, "out"), withRetries(store.WriteTraits())
	run := func(declared bool, name string, test func(writing)) {
		if declared {
			all.run(t, name, func(s scenario) { test(writing{s, store, traits}) })
		}
	}
	run(traits.Objects != nil, "Put if absent", writing.putIfAbsent)
	run(traits.Objects != nil, "Put in place of a tag", writing.putReplacing)
	run(traits.Objects != nil, "racing Puts", writing.racingPuts)
	run(traits.Objects != nil, "Delete", writing.deleteObject)
	run(traits.Uploads != nil, "upload", writing.upload)
	run(traits.Uploads != nil, "aborted upload", writing.abortedUpload)
	run(traits.FileSystem != nil, "folders", writing.folders)
	run(traits.FileSystem != nil, "Create if absent", writing.createIfAbsent)
	run(traits.FileSystem != nil, "Rename", writing.rename)
	run(traits.FileSystem != nil, "Delete", writing.deleteFiles)

	run(true, "atomic folder", writing.atomicFolder)
	run(true, "atomic file", writing.atomicFile)
	run(true, "claim", writing.claim)
	// The first publishes at each checkpoint, and the second leaves parts open across them.
	for name, interval := range map[string]time.Duration{"exactly once": -1, "exactly once with open parts": time.Hour} {
		run(true, name, func(w writing) {
			w.succeeds("the sink suite", flowtest.TestSink(func() flowtest.Sink {
				output := fs.Output{Path: all.newFolder() + "/", Store: store, RollInterval: interval}
				return flowtest.Sink{
					Write: func(in flow.Stream[string]) { fs.To(in, codec.Lines(), output) },
					Read:  func() ([]string, error) { return visibleLines(w.ctx, w.store, output.Path) },
				}
			}))
		})
	}
}

type writing struct {
	scenario
	writable filestore.WritableStore
	filestore.WriteTraits
}

// visibleLines returns the lines of the parts that a consumer of a folder sees.
func visibleLines(ctx context.Context, store filestore.Store, folder string) (lines []string, err error) {
	folder = strings.TrimSuffix(folder, "/")
	visible := func(name string) bool { return !strings.Contains(name[len(folder):], "/.") }
	files, err := listFiles(ctx, store, filestore.ListOptions{Folder: folder, Enter: visible})
	if err != nil {
		return nil, disk.Ignore(err, os.ErrNotExist)
	}
	for _, file := range files {
		if !visible(file.Path) || !strings.HasPrefix(path.Base(file.Path), "part-") {
			continue
		}
		content, err := readFile(ctx, store, file)
		if err != nil {
			return nil, err
		}
		lines = append(lines, strings.Fields(content)...)
	}
	return lines, nil
}

// replay writes lines in a pipeline that has no state.
func (w writing) replay(output fs.Output, lines ...string) error {
	p := flow.New(flow.Options{})
	output.Store = w.writable
	fs.To(operators.FromSlice(p, lines), codec.Lines(), output)
	return p.Run(w.ctx)
}

func (w writing) shows(folder string, want ...string) {
	w.Helper()
	got, err := visibleLines(w.ctx, w.store, folder)
	w.succeeds("reading the output", err)
	w.equal("the output's lines", got, want)
}

func (w writing) refused(what string, err error, words string) {
	w.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		w.Fatalf("%s: got the error %v, want one with %q", what, err, words)
	}
}

func (w writing) atomicFolder() {
	output := fs.Output{Path: w.path("out") + "/"}
	w.succeeds("a first run", w.replay(output, "old"))
	w.refused("a second run", w.replay(output, "new"), "name another output")
	w.shows(output.Path, "old")

	// This is more than one chunk of an upload.
	large := make([]string, 9<<10)
	for i := range large {
		large[i] = fmt.Sprintf("%01023d", i)
	}
	output.Overwrite = true
	w.succeeds("a run that overwrites", w.replay(output, large...))
	w.shows(output.Path, large...)
	if names := w.names(); len(names) != 2 || names[0] != "out/_SUCCESS" {
		w.Errorf("got the files %q, want only _SUCCESS and one part", names)
	}
}

func (w writing) atomicFile() {
	output := fs.Output{Path: w.path("out.txt")}
	w.succeeds("a first run", w.replay(output, "old"))
	w.refused("a second run", w.replay(output, "new"), "name another output")
	w.holds("out.txt", "old\n")
	output.Overwrite = true
	w.succeeds("a run that overwrites", w.replay(output, "new"))
	w.holds("out.txt", "new\n")
	w.equal("the files", w.names(), []string{"out.txt"})
}

// claim checks that an output belongs to one state, also once a consumer has taken its parts.
func (w writing) claim() {
	resume := func(state *flowtest.State, rounds ...[]string) error {
		return state.Run(w.ctx, flow.Options{}, func(p *flow.Pipeline) {
			fs.To(flowtest.Rounds[string]{Items: rounds}.Read(p), codec.Lines(), fs.Output{Path: w.folder + "/", Store: w.writable})
		})
	}
	state := &flowtest.State{Dir: w.TempDir()}
	w.succeeds("a first run", resume(state, []string{"a"}))
	w.shows(w.folder, "a")
	for _, name := range slices.DeleteFunc(w.names(), func(name string) bool { return name[0] == '.' }) {
		w.succeeds("taking a part", w.store.Remove(w.ctx, w.stat(name)))
	}
	w.refused("a run with another state", resume(&flowtest.State{Dir: w.TempDir()}, []string{"x"}), "another state")
	w.succeeds("a second run", resume(state, []string{"a"}, []string{"b"}))
	w.shows(w.folder, "b")
}
