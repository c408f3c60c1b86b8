package filestore

import (
	"fmt"
	"strings"
	"time"
)

// Below returns the rest of a path that lies below a folder.
func Below(folder, path string) (rel string, ok bool) {
	rel, ok = strings.CutPrefix(path, strings.TrimSuffix(folder, "/"))
	if ok {
		rel, ok = strings.CutPrefix(rel, "/")
	}
	return rel, ok && rel != ""
}

// Join returns the path of rel below a folder. It does not clean the path, because any bytes may be part of an object's key.
func Join(folder, rel string) string { return strings.TrimSuffix(folder, "/") + "/" + rel }

// Split cuts a path at its last slash.
func Split(path string) (folder, name string) {
	i := strings.LastIndexByte(path, '/')
	return path[:max(i, 0)], path[i+1:]
}

// Alternative returns another path for a file whose own is taken. It keeps the extensions.
func Alternative(taken string) string {
	folder, name := Split(taken)
	stem, _, _ := strings.Cut(name, ".")
	rest := fmt.Sprintf("~%d%s", time.Now().UnixNano(), name[len(stem):])
	const maxName = 255 // the limit of most file systems
	if room := maxName - len(rest); room > 0 && len(stem) > room {
		stem = strings.ToValidUTF8(stem[:room], "")
	}
	return folder + "/" + stem + rest
}
