package filesink

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/streamer/streamer/connectors/filestore"
	memstore "github.com/streamer/streamer/examples/custom-store"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// The names and the JSON in these tests are those of the first release. States and
// outputs hold them, so they must always be understood.

// releasedState has a pending commit and an open part of the output with a stage id.
func releasedState(id, intent, openKey, open string) *fakeState {
	state := newFakeState("abcdefghijkl")
	state.owner.Epoch = 1
	state.tables["intents"] = map[string][]byte{id: []byte(intent)}
	state.tables["stage/"+id] = map[string][]byte{"past": []byte(`{"Begun":3,"Pending":true}`), openKey: []byte(open)}
	return state
}

func TestReleasedStateOfADirectoryResumes(t *testing.T) {
	job := newJob(t, []string{"c,3"})
	job.PartitionBy = []string{"_t"}
	const lane = "out/.streamer-abcdefghijkl-d2593435/0/"
	expect.NoError(t, os.MkdirAll(lane, 0o777))
	for name, content := range map[string]string{"begun-1": "", "1-2": "header\na,1\n", "1-3": "header\nb,2\nunsaved\n"} {
		expect.NoError(t, os.WriteFile(lane+name, []byte(content), 0o666))
	}
	state := releasedState("output out",
		`{"Parts":[{"name":"%5Ft=a/part-0000000001-abcdefghijkl.txt","records":1,"Ref":{"File":"1-2"}}],"Begun":3}`,
		"open/1fbcf9c38832139a13de8c02",
		`{"name":"%5Ft=b/part-0000000002-abcdefghijkl.txt","records":1,"Ref":{"Spool":"1-3","Size":11},"Recipe":{"Extension":".txt"}}`)
	expect.NoError(t, job.on(state).run())
	// With no part open, the spelling of the field comes from the output.
	job.rounds = append(job.rounds, []string{"d,4"})
	expect.NoError(t, job.on(state).run())

	job.rounds = [][]string{{"a,1", "b,2", "c,3", "d,4"}}
	expect.NoError(t, job.complete())
	folders, _ := filepath.Glob("out/*=*")
	expect.Equal(t, folders, []string{"out/%5Ft=a", "out/%5Ft=b", "out/%5Ft=c", "out/%5Ft=d"})
	expectTree(t, filepath.Clean(lane), "begun-5")
}

func TestReleasedStateOfObjectsResumes(t *testing.T) {
	store, ctx := new(memstore.Store), t.Context()
	const claim = "mem://b/out/.streamer-abcdefghijkl-3d9e971e-0"
	expect.NoError(t, store.Put(ctx, claim, bodyOf(nil), filestore.PutOptions{Metadata: map[string]string{"streamer-begun": "1", "streamer-last": "t0"}}))
	state := releasedState("output mem://b/out",
		`{"Parts":[{"name":"part-0000000001-abcdefghijkl.txt","records":1,"Ref":{"Token":"t1","Spool":[{"Inline":"YQo=","Size":2}]}}],"Begun":3}`,
		"open/52cc96640f7cede46439b1ce",
		`{"name":"part-0000000002-abcdefghijkl.txt","records":1,"Ref":{"Spool":[{"Inline":"Ygo=","Size":2}]},"Recipe":{"Extension":".txt"}}`)
	expect.NoError(t, testJob{Options: Options{Path: "mem://b/out/", Store: store}}.on(state).run())

	for name, want := range map[string]string{"part-0000000001-abcdefghijkl.txt": "a\n", "part-0000000002-abcdefghijkl.txt": "b\n"} {
		got, _, err := connect(store).readFile(ctx, "mem://b/out/"+name)
		if err != nil || !bytes.Equal(got, []byte(want)) {
			t.Errorf("%s holds %q, %v", name, got, err)
		}
	}
	head, err := store.Head(ctx, claim)
	expect.NoError(t, err)
	expect.Equal(t, head.Metadata["streamer-begun"], "3")
}

func TestReleasedFormOfAnUpload(t *testing.T) {
	var got spooledObject
	expect.NoError(t, loadJSON([]byte(`{"Token":"t","Spool":[{"Blob":"b-1-2","Size":9}],"Spent":[{"Blob":"b-1-1","Size":5}],"Upload":"u","ETags":["e"]}`), &got))
	if got.Token != "t" || sizeOf(got.Spool) != 9 || sizeOf(got.Spent) != 5 || got.Upload != "u" || len(got.Receipts) != 1 {
		t.Errorf("got %+v", got)
	}
}
