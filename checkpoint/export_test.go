package checkpoint

import "github.com/streamer/streamer/internal/base/disk"

// BlobsOn returns the blobs of a state directory that lies on another file system.
func BlobsOn(fsys disk.FS, dir string) Blobs { return dirBlobs{fsys, dir} }
