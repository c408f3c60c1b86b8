package filesink

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Null stands for an empty value in a partition folder's name, as it does in Hive.
const Null = "__HIVE_DEFAULT_PARTITION__"

const (
	maxFolderName = 255 // what file systems allow
	maxFolderPath = 800 // leaves room for the rest of an S3 key
)

// appendFolder appends name=value/ for each partition field.
func appendFolder(path []byte, names, values []string) ([]byte, error) {
	root := len(path)
	for i, name := range names {
		start := len(path)
		// Readers skip a folder whose name starts with a dot or an underscore.
		path = append(appendEscaped(path, name, name[0] == '.' || name[0] == '_'), '=')
		if values[i] == "" {
			path = append(path, Null...)
		} else {
			path = appendEscaped(path, values[i], values[i] == Null)
		}
		if len(path)-start > maxFolderName || len(path)-root > maxFolderPath {
			return path[:root], fmt.Errorf("%s is too long for a folder's name: --partition-by a shorter value than %.40q…", name, values[i])
		}
		path = append(path, '/')
	}
	return path, nil
}

// checkFolder returns the error that appendFolder would.
func checkFolder(names, values []string) (err error) {
	longest := 0 // if every byte were escaped
	for i, name := range names {
		longest += 3*len(name) + max(3*len(values[i]), len(Null)) + len("=/")
	}
	if longest > maxFolderName {
		_, err = appendFolder(nil, names, values)
	}
	return err
}

// appendEscaped writes as %XX what Hive does, what Windows forbids, and what a
// terminal would not show.
func appendEscaped(path []byte, text string, escapeFirst bool) []byte {
	const hex = "0123456789ABCDEF"
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if r == utf8.RuneError || !unicode.IsPrint(r) || strings.ContainsRune(`"#%'*/:<=>?[\]^{|}`, r) ||
			i == 0 && escapeFirst || i == len(text)-1 && (r == '.' || r == ' ') {
			for j := i; j < i+size; j++ {
				path = append(path, '%', hex[text[j]>>4], hex[text[j]&15])
			}
		} else {
			path = append(path, text[i:i+size]...)
		}
		i += size
	}
	return path
}
