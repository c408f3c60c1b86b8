package localfs

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// followed returns a file system that follows a new folder.
func followed(t *testing.T) (*FS, string) {
	local, dir := &FS{CountOpens: true}, t.TempDir()
	expect.NoError(t, local.Follow(dir))
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		_ = local.Notify(ended, func(string) {})
	})
	return local, dir
}

// Events are all that another user's process can observe, so leases are left out here.
func TestEventsShowWhatWritersDo(t *testing.T) {
	local, dir := followed(t)
	check := func(step, name string, want filestore.Activity) {
		t.Helper()
		info, err := stat(dir + "/" + name)
		expect.NoError(t, err)
		if got := local.events.activity(info, filestore.WriterUnknown); got != want {
			t.Errorf("%s: got %+v, want %+v", step, got, want)
		}
	}
	file, err := os.Create(dir + "/a.tmp")
	expect.NoError(t, err)
	check("created", "a.tmp", filestore.Activity{Writer: filestore.WriterOpen, Created: true, InUse: true})
	_, err = file.WriteString("1")
	expect.NoError(t, err)
	expect.NoError(t, os.Rename(dir+"/a.tmp", dir+"/a"))
	delivered := filestore.Activity{Writer: filestore.WriterOpen, Created: true, InUse: true, Renamed: true, RenamedFrom: dir + "/a.tmp", Sessions: 1}
	check("renamed while open", "a", delivered)
	expect.NoError(t, file.Close())
	delivered.Writer, delivered.InUse = filestore.WriterClosed, false
	check("closed", "a", delivered)

	file, err = os.OpenFile(dir+"/a", os.O_WRONLY|os.O_APPEND, 0)
	expect.NoError(t, err)
	delivered.InUse = true
	check("opened again", "a", delivered)
	_, err = file.WriteString("2")
	expect.NoError(t, err)
	check("written again", "a", filestore.Activity{Writer: filestore.WriterOpen, Created: true, InUse: true, Sessions: 2})

	expect.NoError(t, os.Remove(dir+"/a"))
	next, err := os.Create(dir + "/a")
	expect.NoError(t, err)
	defer next.Close()
	expect.NoError(t, file.Close())
	check("the deleted file's writer leaves", "a", filestore.Activity{Writer: filestore.WriterOpen, Created: true, InUse: true})

	elsewhere := t.TempDir()
	written(t, elsewhere+"/b", "1")
	expect.NoError(t, os.Link(elsewhere+"/b", dir+"/b"))
	check("hard link", "b", filestore.Activity{Created: true})
	written(t, dir+"/c", "1")
	check("copied in", "c", filestore.Activity{Writer: filestore.WriterClosed, Created: true, Sessions: 1})
	expect.NoError(t, os.Link(dir+"/c", elsewhere+"/c"))
	written(t, elsewhere+"/c", "changed without an event")
	check("changed unseen", "c", filestore.Activity{Sessions: 2})
}

func TestNewFolderHasAHistoryBeforeItIsFollowed(t *testing.T) {
	local, dir := followed(t)
	expect.NoError(t, os.Mkdir(dir+"/new", 0o777))
	local.LostWrites() // takes the events so far, as Notify would
	info := written(t, dir+"/new/a", "1")
	expect.NoError(t, local.Follow(dir+"/new"))
	expect.Equal(t, local.events.activity(info, filestore.WriterUnknown), filestore.Activity{Writer: filestore.WriterClosed, Created: true, Sessions: 1})
}

func TestOurOwnReadsLeaveNoFileInUse(t *testing.T) {
	local, dir := followed(t)
	info := written(t, dir+"/a", "1")
	first, err := local.Open(t.Context(), info)
	expect.NoError(t, err)
	expect.NoError(t, os.Chmod(info.Path, 0o600)) // an event between the two opens, and none between the closes
	second, err := local.Open(t.Context(), info)
	expect.NoError(t, err)
	expect.NoError(t, errors.Join(first.Close(), second.Close()))
	expect.Equal(t, local.events.activity(info, filestore.WriterUnknown).InUse, false)
}

func TestWriteToADeletedFileIsReported(t *testing.T) {
	local, dir := followed(t)
	elsewhere := t.TempDir() + "/a"
	file, err := os.Create(elsewhere)
	expect.NoError(t, err)
	defer file.Close()
	expect.NoError(t, os.Rename(elsewhere, dir+"/a"))
	info, err := stat(dir + "/a")
	expect.NoError(t, err)
	local.NoEvents = true // from here on, no lease shows the writer
	expect.NoError(t, local.Remove(t.Context(), info))
	_, err = file.WriteString("lost")
	expect.NoError(t, err)
	if got := local.LostWrites(); !slices.Equal(got, []string{dir + "/a"}) {
		t.Errorf("lost writes are %q", got)
	}
}
