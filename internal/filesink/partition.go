package filesink

import (
	"context"
	"net/url"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
)

// Null stands for an empty value in a partition folder's name, as it does in Hive.
const Null = "__HIVE_DEFAULT_PARTITION__"

const (
	maxFolderName = 255 // what file systems allow
	maxFolderPath = 800 // leaves room for the rest of an S3 key
)

// isPartition reports whether a folder's name has the form name=value.
func isPartition(folder string) bool { return strings.Contains(folder, "=") }

// partitions names the folders of an output that is partitioned by some fields.
type partitions struct {
	fields []string
	// spelled has the fields' names as they are in folders. It is fixed before any record is read.
	spelled []string
	// verbatim says that the only field holds the folder itself.
	verbatim bool
}

func newPartitions(fields []string) *partitions {
	p := &partitions{fields: fields}
	for _, field := range fields {
		// Readers skip a folder whose name starts with a dot.
		p.spelled = append(p.spelled, string(appendEscaped(nil, field, strings.HasPrefix(field, "."), false)))
	}
	return p
}

// appendFolder appends name=value/ for each field.
func (p *partitions) appendFolder(path []byte, values []string) ([]byte, error) {
	if p.verbatim {
		return append(path, values[0]...), nil
	}
	root := len(path)
	for i, value := range values[:len(p.fields)] {
		start := len(path)
		path = append(append(path, p.spelled[i]...), '=')
		if value == "" {
			path = append(path, Null...)
		} else {
			path = appendEscaped(path, value, value == Null, endsBadly(value))
		}
		if len(path)-start > maxFolderName || len(path)-root > maxFolderPath {
			return path[:root], option.Errorf("%s is too long for a folder's name: --partition-by a shorter value than %.40q…", p.fields[i], value)
		}
		path = append(path, '/')
	}
	return path, nil
}

// Folder returns name=value/ for each field. An empty value is null.
func Folder(fields, values []string) (string, error) {
	folder, err := newPartitions(fields).appendFolder(nil, values)
	return string(folder), err
}

// ParseFolder returns what Folder was given.
func ParseFolder(folder string) (fields, values []string) {
	for level := range strings.FieldsFuncSeq(folder, func(r rune) bool { return r == '/' }) {
		field, value, _ := strings.Cut(level, "=")
		if value == Null {
			value = ""
		}
		field, _ = url.PathUnescape(field)
		value, _ = url.PathUnescape(value)
		fields, values = append(fields, field), append(values, value)
	}
	return fields, values
}

// check returns the error that appendFolder would.
func (p *partitions) check(values []string) (err error) {
	longest := 0 // if every byte were escaped
	for i, name := range p.spelled {
		longest += len(name) + max(3*len(values[i]), len(Null)) + len("=/")
	}
	if longest > maxFolderName {
		_, err = p.appendFolder(nil, values)
	}
	return err
}

// spellAs adopts the spelling of the fields' names in an existing part's name. An
// output may have been begun with more escapes, as %5Ft for _t, and DuckDB refuses
// one that has both spellings.
func (p *partitions) spellAs(part string) {
	for folder := range strings.SplitSeq(part, "/") {
		spelled, _, isField := strings.Cut(folder, "=")
		field, _ := url.PathUnescape(spelled)
		if i := slices.Index(p.fields, field); i >= 0 && isField {
			p.spelled[i] = spelled
		}
	}
}

// spellAsOutput is spellAs with any part that the output has. It looks only if a
// field's name is one that could be spelled in another way.
func (p *partitions) spellAsOutput(ctx context.Context, r *run) error {
	if !slices.ContainsFunc(p.fields, func(field string) bool { return !plainName.MatchString(field) }) {
		return nil
	}
	listing := filestore.ListOptions{Folder: r.root, Enter: func(folder string) bool { return isPartition(baseName(folder)) }}
	return r.store.list(ctx, listing, func(name string, _ filestore.Info) bool {
		if !isPartition(name) || !strings.HasPrefix(baseName(name), Prefix) {
			return true
		}
		p.spellAs(name)
		return false
	})
}

var plainName = regexp.MustCompile(`^[[:alnum:]][\w-]*$`)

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
