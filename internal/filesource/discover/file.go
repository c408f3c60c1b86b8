package discover

import (
	"encoding/binary"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/streamer/streamer/connectors/filestore"
)

// A File is an input file as it was last seen.
type File struct {
	filestore.Info
	Root *Root
	// Ready says that a marker vouches for it, and Held that it waits for one.
	Ready, AwaitsMarker bool
}

// Version differs between versions of a file, and is never 0.
func (f *File) Version() uint64 { return VersionOf(f.Info) }

// VersionOf returns the stamp of the file that info describes.
func VersionOf(info filestore.Info) uint64 {
	var fields [4 * 8]byte
	binary.LittleEndian.PutUint64(fields[0:], uint64(info.Size))
	if info.Tag != "" {
		return (xxhash.Sum64String(info.Tag) ^ xxhash.Sum64(fields[:])) | 1
	}
	binary.LittleEndian.PutUint64(fields[8:], uint64(info.Modified.UnixNano()))
	binary.LittleEndian.PutUint64(fields[16:], uint64(info.Changed))
	binary.LittleEndian.PutUint64(fields[24:], info.ID)
	return xxhash.Sum64(fields[:]) | 1
}

// Delivery differs between a file and one that is delivered in its place, even with
// the same bytes.
func (f *File) Delivery() uint64 {
	switch {
	case f.Unique:
		return f.ID
	case f.Tag != "": // a listing may give the time more exactly than a request does
		return f.Version() ^ uint64(f.Modified.Unix())
	}
	return VersionOf(filestore.Info{ID: f.ID, Size: f.Size, Modified: f.Modified})
}

// QuietSince returns when a file last changed, for one that has just been found: by the first listing or a later one.
func (f *File) QuietSince(looked time.Time, first bool) time.Time {
	// A file server's clock may differ from ours, so it is trusted only for what
	// happened before we were there to see it.
	changed := f.Modified
	if f.Changed != 0 {
		changed = time.Unix(0, f.Changed)
	}
	if first && changed.Before(looked) && (f.Changed != 0 || f.Root.Mutable == nil) {
		return changed
	}
	return looked
}
