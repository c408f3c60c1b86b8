package filesource

import (
	"context"
	"path/filepath"

	"github.com/streamer/streamer/internal/filesource/discover"
)

// followRename brings a file together with the entry that it has under another name.
// If that name is still good, the file takes it; otherwise the entry moves.
func (s *source) followRename(ctx context.Context, f *discover.File) {
	if e, _ := s.ledger.Get(f.Path); f.ID == 0 || e.ID == f.ID {
		return
	}
	for _, e := range s.ledger.WithID(f.ID) {
		if there, err := f.Root.Stat(ctx, e.Path()); err == nil && there.ID == f.ID && e.Path() != f.Path {
			if discover.FollowLinks(there.Path) != discover.FollowLinks(f.Path) {
				continue // a hard link
			}
			if r := discover.RootOf(s.finder.Roots, e.Key); r != nil && !e.Retired() && (f.Linked || !there.Linked) {
				f.Info, f.Root = there, r
				s.ledger.MarkSeen(f.Path, f.Version())
				return
			}
		}
		// Where births are not recorded, a new file may have a deleted one's ID.
		if head, err := s.head(ctx, f); err == nil && e.Records > 0 {
			if alike, known := e.Fingerprint.MatchesHead(head); known && !alike {
				continue
			}
		}
		from := e.Key
		e.Key, e.Gone = f.Path, 0
		s.ledger.Move(from, e)
		return
	}
}

// relocate follows the inputs that have been moved or copied together with the state,
// which shows in their lying as they did, seen from the state's directory. Their files
// are then judged like any that were replaced.
func (s *source) relocate() {
	local, ok := s.stage.Pipeline().Store().(interface{ Dir() string })
	if !ok {
		return
	}
	state, err := filepath.Abs(local.Dir())
	for _, r := range s.finder.Roots {
		if err != nil || r.Mutable == nil || r.Base == discover.Stdin {
			continue
		}
		if way, err := filepath.Rel(state, filepath.FromSlash(r.Base)); err == nil {
			s.ledger.Rebase(filepath.ToSlash(way), r.Base, func(old string) bool { return discover.RootOf(s.finder.Roots, old) != nil })
		}
	}
}
