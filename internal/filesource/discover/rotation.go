package discover

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/streamer/streamer/connectors/filestore"
)

// These match the name of a copy. Their groups make up the name of its original.
var (
	// rotationName has a count, a date with or without a time, or seconds since 1970,
	// at its end or before its extension.
	rotationName = lazyRegexp(`^(.+?)(?:\.\d{1,3}|[-._]\d{4}[-_.]?\d\d[-_.]?\d\d(?:[-_.:T]?\d+)*Z?)(\.[A-Za-z]\w*)?$`)
	// extendedName goes on after the extension of a text file.
	extendedName = lazyRegexp(`^(.+?\.(?:log|out|txt|[ct]sv|jsonl?|ndjson))[-._]`)
	// backupName has a word where a rotation's has its count.
	backupName = lazyRegexp(`^(.+?)[-._](?:` + strings.Join(backupWords, "|") + `)(\.[A-Za-z]\w*)?$`)

	backupWords = []string{"old", "bak", "backup", "orig", "prev", "previous", "save", "saved", "rotated"}
)

func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// Uncompressed returns a path without the suffix of its compression or archive.
func Uncompressed(path string) string { return path[:len(path)-len(Compression(path))] }

// Original returns the path that a file would have had before it was copied within
// its folder and compressed.
func Original(path string) string {
	path = Uncompressed(path)
	folder, name := filestore.Split(path)
	// The cheap tests come first, so that most names need no regular expression.
	var match []string
	if mayHaveCountOrDate(name) {
		match = rotationName().FindStringSubmatch(name)
	}
	if match != nil && match[2] != "" && slices.Contains(backupWords, match[2][1:]) {
		match = match[:2] // as in app.log.1.old
	}
	if match == nil && slices.ContainsFunc(backupWords, func(word string) bool { return strings.Contains(name, word) }) {
		match = backupName().FindStringSubmatch(name)
	}
	if _, extensions, _ := strings.Cut(name, "."); match == nil && strings.ContainsAny(extensions, "-._") {
		match = extendedName().FindStringSubmatch(name)
	}
	if match == nil {
		return path
	}
	return folder + "/" + strings.Join(match[1:], "")
}

// Rotated reports whether a name has a rotation's count or date.
func Rotated(path string) bool {
	_, name := filestore.Split(path)
	return rotationName().MatchString(name)
}

// mayHaveCountOrDate is a cheap test that rotationName may match.
func mayHaveCountOrDate(name string) bool {
	digits := 0
	for i := range len(name) {
		if name[i]-'0' < 10 {
			digits++
			if digits == 8 || i > 0 && name[i-1] == '.' {
				return true
			}
		}
	}
	return false
}

// RotationGroups returns the groups of files that one ledger must hold together, so
// that it can recognise rotated copies. A file always belongs to the group own. A file
// with a date in its name also belongs to the group first, if a file of that name exists.
func RotationGroups(path string) (own, first string) {
	own, first = Uncompressed(path), Original(path)
	if Counted(own, first) {
		return first, first
	}
	return own, first
}

// Counted reports whether a path is another with a rotation's count at its end.
func Counted(path, first string) bool {
	return strings.HasPrefix(path, first+".") && len(path) <= len(first+".999")
}
