package fs_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/operators"
)

// readEach runs one source for each word, which is PATH or NAME=PATH, and returns
// all their lines, sorted. edit, unless nil, first changes the state.
func readEach(t *testing.T, state, program string, edit func(checkpoint.Delta)) string {
	t.Helper()
	store, err := checkpoint.Open(state)
	expect.NoError(t, err)
	defer store.Close()
	if edit != nil {
		delta := checkpoint.Delta{}
		edit(delta)
		expect.NoError(t, store.Save(t.Context(), delta))
	}
	p := flow.New(flow.Options{Store: store})
	var streams []flow.Stream[string]
	for word := range strings.FieldsSeq(program) {
		input := fs.Input{Paths: []string{word}}
		if name, path, named := strings.Cut(word, "="); named {
			input = fs.Input{Name: name, Paths: []string{path}}
		}
		streams = append(streams, fs.From(p, codec.Lines(), input))
	}
	lines, err := operators.Collect(t.Context(), operators.Merge(streams[0], streams[1:]...))
	expect.NoError(t, err)
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func TestSourcesKeepTheirProgressWhenTheProgramChanges(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"a", "b", "c"} {
		expect.NoError(t, os.MkdirAll("job/"+name, 0o777))
		expect.NoError(t, os.WriteFile("job/"+name+"/1.txt", []byte(name+"\n"), 0o666))
	}
	expect.Equal(t, readEach(t, "job/state", "job/a job/b", nil), "a b")
	expect.Equal(t, readEach(t, "job/state", "job/b job/a", nil), "")
	expect.Equal(t, readEach(t, "job/state", "job/c job/b job/a", nil), "c")
	expect.Equal(t, readEach(t, "job/state", "job/a", nil), "")
	expect.Equal(t, readEach(t, "job/state", "job/a job/b job/c", nil), "")
	expect.Equal(t, readEach(t, "job/state", "job/c/*.txt job/a/1.txt job/b/*", nil), "")
	job, err := filepath.Abs("job")
	expect.NoError(t, err)
	expect.Equal(t, readEach(t, "job/state", "file://"+job+"/b file://"+job+"/a job/c", nil), "")

	// A state that has only its ledgers, as the first release saved it, survives a swap too.
	withoutIdentities := func(delta checkpoint.Delta) { delta.Clear("identities") }
	expect.Equal(t, readEach(t, "job/state", "job/b job/c job/a", withoutIdentities), "")

	expect.NoError(t, os.Rename("job", "moved"))
	expect.Equal(t, readEach(t, "moved/state", "moved/b moved/c moved/a", nil), "")
	expect.Equal(t, readEach(t, "moved/state", "x=moved/a y=moved/b z=moved/c", nil), "")
	expect.NoError(t, os.Rename("moved", "again"))
	expect.Equal(t, readEach(t, "again/state", "z=again/c x=again/a y=again/b", nil), "")
}
