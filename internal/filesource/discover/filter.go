package discover

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/streamer/streamer/connectors/filestore"
)

// temporarySuffixes end the names of files that are still being copied or downloaded.
var temporarySuffixes = []string{".tmp", ".part", ".partial", ".filepart", ".crdownload", "._COPYING_", "___jb_tmp___", "___jb_old___"}

// isTemporary reports whether a file is still being delivered. It also holds for the
// copies that editors keep beside a file, since they would repeat its records.
func isTemporary(path string) bool {
	_, name := filestore.Split(path)
	return strings.HasSuffix(name, "~") || strings.HasPrefix(name, "#") && strings.HasSuffix(name, "#") ||
		slices.ContainsFunc(temporarySuffixes, func(suffix string) bool { return hasSuffixFold(name, suffix) })
}

// MayBeScratch reports whether a file is named like the temporary files of sed -i and
// perl -i. Real input may have such a name too, so it cannot simply be skipped.
func MayBeScratch(path string) bool {
	_, name := filestore.Split(path)
	random, named := strings.CutPrefix(name, "sed")
	if !named {
		random, named = strings.CutPrefix(name, "XX")
	}
	return named && len(random) == 6 && !strings.Contains(random, ".")
}

func hasSuffixFold(name, suffix string) bool {
	return len(name) >= len(suffix) && strings.EqualFold(name[len(name)-len(suffix):], suffix)
}

// A filter applies the skip rules to the paths below a root. It remembers the
// last folder, since listings bring a folder's files together.
type filter struct {
	*Rules
	root *Root

	folder           string
	entered, matched bool
}

// enters reports whether a folder may hold input.
func (f *filter) enters(folder string) bool {
	if folder == f.folder && folder != "" {
		return f.entered
	}
	f.folder, f.entered, f.matched = folder, true, f.root.pattern == ""
	rel, ok := filestore.Below(f.root.Base, folder)
	for ; ok && f.entered; rel, ok = parentOf(rel) {
		f.entered = !f.skips(filestore.Join(f.root.Base, rel), rel)
		f.matched = f.matched || doublestar.MatchUnvalidated(f.root.pattern, rel)
	}
	if rel, ok := filestore.Below(f.root.Base, folder); ok && f.entered {
		f.entered = f.matched || leadsToMatch(f.root.pattern, rel)
	}
	if fields := f.root.Fields(folder); f.entered && f.Partitions != nil && fields != nil {
		f.entered = f.Partitions(fields)
	}
	return f.entered
}

// admits reports whether a file below the root is input, if its name is not a temporary one.
func (f *filter) admits(path string) bool {
	rel, ok := filestore.Below(f.root.Base, path)
	folder, name := filestore.Split(path)
	return ok && name != "" && f.enters(folder) && !f.skips(path, rel) &&
		(f.ReadyMarker == "" || !strings.HasSuffix(name, f.ReadyMarker)) &&
		(f.matched || doublestar.MatchUnvalidated(f.root.pattern, rel))
}

// Covers reports whether a path is input under a root.
func (f *Finder) Covers(r *Root, path string) bool {
	return path == r.Base && r.pattern == "" || !isTemporary(path) && (&filter{Rules: &f.Rules, root: r}).admits(path)
}

// skips tests a file or folder by its own name, not by the folders above it.
func (f *filter) skips(path, rel string) bool {
	_, name := filestore.Split(rel)
	// As in Spark, a partition folder may start with an underscore.
	if strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=") {
		return true
	}
	return f.excludes(path, rel)
}

// excludes reports whether the user or the pipeline's own paths rule a path out.
func (f *filter) excludes(path, rel string) bool {
	_, name := filestore.Split(rel)
	return slices.Contains(f.root.ignored, path) || slices.ContainsFunc(f.Exclude, func(glob string) bool {
		glob = strings.TrimSuffix(glob, "/")
		matches := func(text string) bool { return doublestar.MatchUnvalidated(glob, text) }
		return matches(name) || matches(rel) || matches(path) || matches(f.root.Name(path))
	})
}

func parentOf(rel string) (string, bool) {
	parent, _ := filestore.Split(rel)
	return parent, parent != ""
}

// leadsToMatch reports whether something in a folder may match a pattern.
func leadsToMatch(pattern, folder string) bool {
	for name := range strings.SplitSeq(folder, "/") {
		segment, rest, more := strings.Cut(pattern, "/")
		if strings.Contains(segment, "**") || !doublestar.ValidatePattern(segment) {
			return true // it spans folders, perhaps within braces
		}
		if !more || !doublestar.MatchUnvalidated(segment, name) {
			return false
		}
		pattern = rest
	}
	return true
}
