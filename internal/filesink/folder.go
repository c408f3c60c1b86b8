package filesink

import (
	"fmt"
	"runtime"
	"strings"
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
		// Readers skip a folder whose name starts with a dot.
		path = append(appendEscaped(path, name, name[0] == '.', false), '=')
		if values[i] == "" {
			path = append(path, Null...)
		} else {
			path = appendEscaped(path, values[i], values[i] == Null, endsBadly(values[i]))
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

// hiveEscapes are the printable characters that Hive and Spark escape in a folder's
// name. On Windows they add those that it forbids.
const (
	hiveEscapes    = `"#%'*/:=?[\]^{`
	windowsEscapes = ` <>|`
	onWindows      = runtime.GOOS == "windows"
)

// appendEscaped writes as %XX what Hive does, and bytes that are not UTF-8. It
// leaves other text alone, because Spark decodes each %XX as a character of its
// own, and DuckDB does not decode field names. escapeFirst and escapeLast force
// the escaping of the text's ends.
func appendEscaped(path []byte, text string, escapeFirst, escapeLast bool) []byte {
	const hex = "0123456789ABCDEF"
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		invalid := r == utf8.RuneError && size == 1
		if invalid || isEscaped(r) || i == 0 && escapeFirst || i == len(text)-1 && escapeLast {
			path = append(path, '%', hex[text[i]>>4], hex[text[i]&15])
		} else {
			path = append(path, text[i:i+size]...)
		}
		i += size
	}
	return path
}

func isEscaped(r rune) bool {
	return r < ' ' || r == 0x7F || strings.ContainsRune(hiveEscapes, r) || onWindows && strings.ContainsRune(windowsEscapes, r)
}

// endsBadly reports whether a value's end would lose its records: Spark skips a
// folder that looks like an unfinished Hadoop copy, and Windows drops a final dot.
func endsBadly(value string) bool {
	return strings.HasSuffix(value, "._COPYING_") || onWindows && strings.HasSuffix(value, ".")
}
