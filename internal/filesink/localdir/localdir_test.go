package localdir_test

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/filestore/filestoretest"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink/localdir"
)

func TestReading(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	filestoretest.TestReading(t, localdir.New(disk.OS{}), dir, func(path string, content []byte) error {
		unfinished := filepath.Join(dir, ".unfinished")
		return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(unfinished, content, 0o666), os.Rename(unfinished, path))
	})
}

func TestWriting(t *testing.T) {
	t.Parallel()
	filestoretest.TestWriting(t, localdir.New(disk.OS{}), t.TempDir())
}

// fileSystemOnly declares no Disk, as HDFS and SFTP would not.
type fileSystemOnly struct{ filestore.WritableStore }

func (s fileSystemOnly) WriteTraits() filestore.WriteTraits {
	return filestore.WriteTraits{FileSystem: s.WritableStore.WriteTraits().FileSystem}
}

func TestWritingAsARemoteFileSystem(t *testing.T) {
	t.Parallel()
	filestoretest.TestWriting(t, fileSystemOnly{localdir.New(disk.OS{})}, t.TempDir())
}
