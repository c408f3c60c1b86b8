package hdfs

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	client "github.com/colinmarc/hdfs/v2"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/remote"
)

// Open first asks for the file by its inode. The client looks a name up twice, and
// another file could take it in between. A router has no such paths.
func (c *conn) Open(name string, info filestore.Info) (filestore.Content, error) {
	file, err := c.client.Open(fmt.Sprint("/.reserved/.inodes/", info.ID^c.salt))
	if err != nil || file.Stat().Size() != info.Size || !file.Stat().ModTime().Equal(info.Modified) {
		file, err = c.client.Open(name)
	}
	if err != nil {
		return nil, err
	}
	if now := c.infoOf(file.Stat()); now.ID != info.ID || now.Size < info.Size {
		return nil, filestore.ErrChanged
	}
	if policy := erasureCoding(file.Stat()); policy != "" {
		return nil, remote.Fail(nil, "the file is erasure-coded (%s), and streamer reads only replicated files: copy it to a replicated folder", policy)
	}
	return file, nil
}

func erasureCoding(file fs.FileInfo) (policy string) {
	if status := statusOf(file); status.GetEcPolicy() != nil {
		const replicated = 0
		if id := status.GetEcPolicy().GetId(); id != replicated {
			return fmt.Sprint("policy ", id)
		}
	}
	return ""
}

func (c *conn) Create(name string) (io.WriteCloser, error) {
	folder, err := c.client.Stat(path.Dir(name))
	if err != nil {
		return nil, err
	}
	if policy := erasureCoding(folder); policy != "" {
		return nil, remote.Fail(nil, "the folder is erasure-coded (%s), and streamer writes only replicated files: "+
			"run `hdfs ec -setPolicy -replicate` on a folder above the output", policy)
	}
	file, err := c.client.CreateFile(name, c.replication, c.blockSize, 0o666&^c.umask)
	if err != nil {
		return nil, err
	}
	return &writer{file: file, blockSize: c.blockSize}, nil
}

// A writer has each block synced to the DataNodes' disks, which closing alone does not do.
type writer struct {
	file      *client.FileWriter
	blockSize int64
	unsynced  int64
}

func (w *writer) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = w.file.Write(p[written:][:min(int64(len(p)-written), w.blockSize-w.unsynced)])
		written += n
		w.unsynced += int64(n)
		if err == nil && w.unsynced == w.blockSize {
			w.unsynced, err = 0, w.file.Sync()
		}
	}
	return written, err
}

// completing waits for the DataNodes to report a file's last block to the NameNode.
var completing = retry.Policy{Temporary: client.IsErrReplicating, FirstPause: time.Millisecond, MaxPause: 200 * time.Millisecond, Limit: 15 * time.Second}

func (w *writer) Close() error {
	if w.unsynced > 0 {
		if err := w.file.Sync(); err != nil {
			_ = w.file.Abandon() // the file is deleted before the next try
			return err
		}
	}
	return completing.Do(context.Background(), func(context.Context) error { return w.file.Close() })
}
