package localfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/streamer/streamer/connectors/filestore"
)

func TestListingLeavesARemovalUnderWayAlone(t *testing.T) {
	local, folder := new(FS), filepath.ToSlash(t.TempDir())
	if err := os.WriteFile(folder+"/a", nil, 0o666); err != nil {
		t.Fatal(err)
	}
	info, _ := stat(folder + "/a")
	err := local.removeBy(info, func(aside string) error {
		if err := local.List(t.Context(), filestore.ListOptions{Folder: folder}, func(filestore.Info) error { return nil }); err != nil {
			return err
		}
		return os.Remove(aside)
	})
	if err != nil {
		t.Fatal(err)
	}
}
