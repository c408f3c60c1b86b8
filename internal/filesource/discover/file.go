package discover

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/streamer/streamer/connectors/filestore"
)

// A File is an input file as it was last seen.
type File struct {
	filestore.Info
	Root *Root
	// Ready says that its --ready marker exists, and AwaitsMarker that it needs one.
	Ready, AwaitsMarker bool
	// Outside says that it is not input by its name, but is a rotation of a file that is.
	Outside bool
}

// Version differs between versions of a file, and is never 0.
func (f *File) Version() uint64 { return VersionOf(f.Info) }

// VersionOf returns the Version of the file that info describes.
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

// Delivery tells a file from a later one at the same path, even one with the same bytes.
func (f *File) Delivery() uint64 {
	switch {
	case f.Unique:
		return f.ID
	case f.Tag != "": // a listing may give the time more exactly than a request does
		return f.Version() ^ uint64(f.Modified.Unix())
	}
	return ContentVersion(f.Info)
}

// ContentVersion is like VersionOf, but stays the same when the file is renamed.
func ContentVersion(info filestore.Info) uint64 {
	return VersionOf(filestore.Info{ID: info.ID, Size: info.Size, Modified: info.Modified})
}

// QuietSince returns when a file that the listing has just found was last changed.
func (l *Listing) QuietSince(f *File) time.Time {
	// A file server's clock may differ from ours, so it is trusted only for what
	// happened before we were there to see it.
	changed := f.Modified
	if f.Changed != 0 {
		changed = time.Unix(0, f.Changed)
	}
	if l.First && changed.Before(l.Time) && (f.Changed != 0 || f.Root.Mutable == nil) {
		return changed
	}
	return l.Time
}

// Activity returns what is known of a mutable file's writers, and fills content from
// its start. Renamed is left set only if the file was delivered under a temporary name:
// a log that is rotated may still have its writer.
func (f *Finder) Activity(file *File, content []byte) (filestore.Activity, error) {
	activity, err := file.Root.Mutable.Activity(file.Info, content)
	from := activity.RenamedFrom
	wasInput := from != "" && slices.ContainsFunc(f.Roots, func(r *Root) bool { return f.Covers(r, from) })
	if file.Outside || wasInput || from != "" && file.Target != "" && !isTemporary(from) {
		activity.Renamed = false
	}
	return activity, err
}
