package filesink

import (
	"os"
	"testing"

	"github.com/streamer/streamer/connectors/filestore"
	memstore "github.com/streamer/streamer/examples/custom-store"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink/localdir"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestDeferredPartsAppearOnlyWhenReleased(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, store := range map[string]filestore.WritableStore{
		"disk": localdir.New(disk.OS{}), "remote": newRemoteDir(disk.OS{}, nil), "mem://b/out": new(memstore.Store),
	} {
		root, _ := store.Resolve(path)
		lanes := []*fakeState{newFakeState("state"), newFakeState("state"), newFakeState("state")}
		run := func(lane int, deferred DeferredPublish, rounds ...[]string) {
			t.Helper()
			lanes[lane].owner.Lane = lane + 1
			expect.NoError(t, testJob{Options: Options{Path: path, Store: store, Deferred: &deferred}, rounds: rounds}.on(lanes[lane]).run())
		}
		read := func(name string) (string, error) {
			content, _, err := connect(store).readFile(t.Context(), root+"/"+name)
			return string(content), err
		}
		const first, second = "part-0000000000-state-1.txt", "part-0000000000-state-2.txt"

		run(0, DeferredPublish{Phase: Hold}, []string{"a"})
		run(1, DeferredPublish{Phase: Hold}, []string{"b"})
		run(0, DeferredPublish{Phase: Hold}, []string{"a"}) // a further run keeps what is held
		if _, err := read(first); !os.IsNotExist(err) {
			t.Fatalf("%s: reading a held part gave %v", path, err)
		}
		for range 2 { // as after a crash
			released := new(Released)
			run(0, DeferredPublish{Release, released})
			run(1, DeferredPublish{Release, released})
			run(2, DeferredPublish{Complete, released})
		}
		manifest := string(encodeManifest([]Entry{{first, 1}, {second, 1}}))
		for name, want := range map[string]string{first: partHeader + "a\n", second: partHeader + "b\n", Success: manifest} {
			if got, err := read(name); got != want || err != nil {
				t.Errorf("%s: %s holds %q, %v; want %q", path, name, got, err, want)
			}
		}
	}
}
