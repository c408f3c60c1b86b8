//go:build !linux && !darwin

package localfs

import (
	"io/fs"

	"github.com/streamer/streamer/connectors/filestore"
)

// addIdentity adds nothing: files are known by path and content alone.
func addIdentity(*filestore.Info, fs.FileInfo) {}
