package files

import (
	"context"
	"slices"
	"strings"
)

// inOrder sorts files by path. Of those with one path it keeps the first root's.
func (f *finder) inOrder(files []file) []file {
	slices.SortFunc(files, func(a, b file) int {
		if order := strings.Compare(a.Path, b.Path); order != 0 {
			return order
		}
		return slices.Index(f.roots, a.root) - slices.Index(f.roots, b.root)
	})
	return slices.CompactFunc(files, func(a, b file) bool { return a.Path == b.Path })
}

// dropAliases leaves one name for a file that was found under several: through
// symbolic links, or before and after a rename. Hard links are files of their own.
func (s *search) dropAliases(ctx context.Context) {
	names := make(map[uint64]int32, len(s.files))
	for i := range s.files {
		names[s.files[i].ID]++
	}
	var folder, directFolder string
	withoutLinks := func(f *file) string {
		parent, name := split(f.Path)
		if f.Linked {
			return followLinks(f.Path)
		}
		if parent != folder {
			folder, directFolder = parent, followLinks(parent)
		}
		return join(directFolder, name)
	}
	chosen := map[string]*file{} // by the path without links
	dropped := map[string]bool{}
	for i := range s.files {
		f := &s.files[i]
		if f.ID == 0 || names[f.ID] == 1 {
			continue
		}
		direct := withoutLinks(f)
		switch now, err := f.root.stat(ctx, f.Path); {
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
		s.files = slices.DeleteFunc(s.files, func(f file) bool { return dropped[f.Path] })
	}
}

// followRename brings a file together with the entry that it has under another name.
// If that name is still good, the file takes it; otherwise the entry moves.
func (s *source) followRename(ctx context.Context, f *file) {
	if e, _ := s.ledger.get(f.Path); f.ID == 0 || e.id == f.ID {
		return
	}
	for _, e := range s.ledger.withID(f.ID) {
		if there, err := f.root.stat(ctx, e.path()); err == nil && there.ID == f.ID && e.path() != f.Path {
			if followLinks(there.Path) != followLinks(f.Path) {
				continue // a hard link
			}
			if r := rootOf(s.roots, e.key); r != nil && !e.retired() && (f.Linked || !there.Linked) {
				f.Info, f.root = there, r
				s.ledger.see(f.Path, f.stamp())
				return
			}
		}
		// Where births are not recorded, a new file may have a deleted one's ID.
		if head, err := s.head(ctx, f); err == nil && e.Records > 0 {
			if alike, known := e.print.Opens(head); known && !alike {
				continue
			}
		}
		from := e.key
		e.key, e.gone = f.Path, 0
		s.ledger.move(from, e)
		return
	}
}
