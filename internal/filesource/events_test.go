package filesource_test

import (
	"syscall"
	"testing"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/localfs"
)

// eventless is the local file system without change events.
type eventless struct {
	*localfs.FS
	refusal error
}

func (d eventless) Traits() filestore.Traits {
	return filestore.Traits{Mutable: d, Notifier: d}
}

func (d eventless) Follow(string) error { return d.refusal }

func TestFilesAreFoundWithoutEvents(t *testing.T) {
	for name, refusal := range map[string]error{"silent mount": nil, "watch limit": syscall.ENOSPC} {
		t.Run(name, func(t *testing.T) {
			in := newInbox(t)
			in.input.Stores = []filestore.Store{eventless{new(localfs.FS), refusal}}
			in.write("a", "1\n")
			in.watch()
			in.expect("1")
			in.append("a", "2\n")
			in.write("new/b", "3\n")
			in.expectFinally("1", "2", "3")
		})
	}
}
