package job

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/streamer/streamer/flow"
)

// A location is a path or URL, as its connector understands it.
type location struct {
	driver *driver
	// name is how messages show it: as the user wrote it, without credentials.
	name  string
	shape flow.Shape
	// path is what the file source and the file sink call it. It is empty for messages.
	path string
	// key is the same for all its spellings. The key of what lies in a folder is
	// the folder's, a slash and more.
	key string
	// standard says that it is standard input or output.
	standard bool
}

// hasFiles reports whether the file source could come across what is written there.
func (l location) hasFiles() bool { return l.path != "" && !l.standard }

// holds reports whether other is the same place, or lies inside it.
func (l location) holds(other location) bool {
	if !l.hasFiles() || !other.hasFiles() {
		return l.key == other.key
	}
	return strings.HasPrefix(other.key+"/", strings.TrimSuffix(l.key, "/")+"/") && l.path != os.DevNull
}

func (l location) overlaps(other location) bool { return l.holds(other) || other.holds(l) }

// canonical returns an absolute local path with no links in it, as far as it exists.
func canonical(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(canonical(parent), filepath.Base(path))
	}
	return path
}
