package files

import (
	"path/filepath"
	"strings"
)

// relocate follows the inputs that have been moved or copied together with the state,
// which shows in their lying as they did, seen from the state's directory. Their files
// are then judged like any that were replaced.
func (s *source) relocate() {
	local, ok := s.stage.Pipeline().Store().(interface{ Dir() string })
	if !ok {
		return
	}
	state, err := filepath.Abs(local.Dir())
	for _, r := range s.roots {
		if err != nil || r.living == nil || r.base == stdin {
			continue
		}
		if way, err := filepath.Rel(state, filepath.FromSlash(r.base)); err == nil {
			s.rebase(filepath.ToSlash(way), r.base)
		}
	}
}

// rebase notes where a way from the state leads, and brings along the entries from
// where it led before. That note comes last, so a crash has the rest done again.
func (s *source) rebase(way, base string) {
	l := s.ledger
	old, known := l.bases[way]
	if old == base {
		return
	}
	if known && rootOf(s.roots, old) == nil {
		for _, e := range l.collect(old, nil, nil) {
			if _, inside := below(old, e.path()); inside || e.path() == old {
				from := e.key
				e.key = base + strings.TrimPrefix(from, old)
				l.move(from, e)
			}
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bases[way], l.unsaved[basePrefix+way] = base, base
}
