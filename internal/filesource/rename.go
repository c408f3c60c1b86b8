package filesource

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// followRename brings a file together with the entry that it has under another name.
// If that name still leads to the file, the file takes it. Otherwise the entry moves.
// It reports false if the file has moved again meanwhile, and has to be listed anew.
func (r *round) followRename(ctx context.Context, f *discover.File) bool {
	if e, _ := r.ledger.Get(f.Path); f.ID == 0 || e.ID == f.ID {
		return true
	}
	for _, e := range r.ledger.WithID(f.ID) {
		if e.Quarantined() {
			if e.Version == discover.ContentVersion(f.Info) {
				continue // nobody wrote to it, so someone has delivered it again
			}
			e.Flags &^= ledger.Removing
			e.Version, e.MovedTo = 0, ""
		}
		if there, err := f.Root.Stat(ctx, e.Path()); err == nil && there.ID == f.ID && e.Path() != f.Path {
			if realPath(there.Path, there.Target) != realPath(f.Path, f.Target) {
				continue // a hard link
			}
			if root := discover.RootOf(r.finder.Roots, e.Key); root != nil && !e.Retired() && (f.Linked || !there.Linked) {
				f.Info, f.Root = there, root
				r.ledger.MarkSeen(f.Path, f.Version())
				return true
			}
		}
		// The file may have been truncated before it was renamed, and then its entry belongs
		// to a copy. Where births are not recorded, it may also just have a deleted file's ID.
		head, err := r.observer.head(ctx, f)
		if fileMoved(err) && r.waits() {
			r.watcher.Changed(f.Path)
			return false
		}
		if same, _ := e.Fingerprint.MatchesHead(head); err == nil && e.Records > 0 && !same {
			continue
		}
		from := e.Key
		e.Key, e.Gone = f.Path, 0
		r.ledger.Move(from, e)
		r.ledger.MarkSeen(f.Path, f.Version()) // so that it is not up to date until it has been compared
		return true
	}
	return true
}

func realPath(path, target string) string { return discover.FollowLinks(cmp.Or(target, path)) }

// followMovedInputs finds the inputs that were moved or copied together with the state:
// their paths relative to the state's directory are the same as before. Their files are
// then classified like any that were replaced.
func (s *source) followMovedInputs() {
	dir := s.stage.Pipeline().Store().Capabilities().Dir
	state, err := filepath.Abs(dir)
	if dir == "" || err != nil {
		return
	}
	inUse := func(old string) bool { return discover.RootOf(s.finder.Roots, old) != nil }
	for _, root := range s.finder.Roots {
		if root.Mutable == nil || root.Base == discover.Stdin {
			continue
		}
		if relative, err := filepath.Rel(state, filepath.FromSlash(root.Base)); err == nil {
			s.ledger.Rebase(filepath.ToSlash(relative), root.Base, inUse)
		}
	}
}
