package discover

import (
	"context"
	"slices"

	"github.com/streamer/streamer/connectors/filestore"
)

// dropAliases leaves one name for a file that was found under several: through
// symbolic links, or before and after a rename. Hard links are files of their own.
func (l *Listing) dropAliases(ctx context.Context) {
	names := make(map[uint64]int32, len(l.Files))
	for i := range l.Files {
		names[l.Files[i].ID]++
	}
	var folder, directFolder string
	withoutLinks := func(f *File) string {
		parent, name := filestore.Split(f.Path)
		if f.Linked {
			return FollowLinks(f.Path)
		}
		if parent != folder {
			folder, directFolder = parent, FollowLinks(parent)
		}
		return filestore.Join(directFolder, name)
	}
	chosen := map[string]*File{} // by the path without links
	dropped := map[string]bool{}
	for i := range l.Files {
		f := &l.Files[i]
		if f.ID == 0 || names[f.ID] == 1 {
			continue
		}
		direct := withoutLinks(f)
		switch now, err := f.Root.Stat(ctx, f.Path); {
		case err != nil || now.ID != f.ID:
			dropped[f.Path] = true
		case chosen[direct] == nil:
			chosen[direct] = f
		case chosen[direct].Linked && !f.Linked:
			dropped[chosen[direct].Path], chosen[direct] = true, f
		default:
			dropped[f.Path] = true
		}
	}
	if len(dropped) > 0 {
		l.Files = slices.DeleteFunc(l.Files, func(f File) bool { return dropped[f.Path] })
	}
}
