// Package format is what the file formats have in common: their names, the options
// for reading, the saved decision on how a file is read (Dialect), and the
// interfaces that a text format implements (Syntax and RowWriter).
//
// Each format is a package below this one: csv, jsonl, lines and parquet. Packages
// decode and encode choose among them, and connect them to a pipeline.
package format

import (
	"path"
	"regexp"
	"strings"

	"github.com/streamer/streamer/internal/base/unpack"
)

// The names of the formats. Table and Spreadsheet are only for output, and Files
// is only for input.
const (
	Lines       = "lines"
	Files       = "files"
	CSV         = "csv"
	TSV         = "tsv"
	JSONLines   = "jsonl"
	Parquet     = "parquet"
	Table       = "table"
	Spreadsheet = "spreadsheet"
)

// ByteOrderMark is U+FEFF in UTF-8. Some programs start a text file with it.
const ByteOrderMark = "\ufeff"

var rotationSuffix = regexp.MustCompile(`[.\-_][0-9][0-9\-_t:]*$`)

// OfPath returns the format that a file's name implies, or "". It ignores
// compression and rotation suffixes, as in a.csv.1.gz.
func OfPath(name string) string {
	name = strings.ToLower(path.Base(name))
	for {
		if format := ofExtension(name); format != "" {
			return format
		}
		suffix := unpack.Suffix(name)
		if suffix == "" {
			suffix = rotationSuffix.FindString(name)
		}
		if suffix == "" {
			return ""
		}
		name = strings.TrimSuffix(name, suffix)
	}
}

func ofExtension(name string) string {
	switch path.Ext(name) {
	case ".csv":
		return CSV
	case ".tsv":
		return TSV
	case ".jsonl", ".ndjson", ".json":
		return JSONLines
	case ".parquet":
		return Parquet
	case ".txt", ".log":
		return Lines
	}
	return ""
}

// CloneNames returns a deep copy of column names, which may point into a batch's memory.
func CloneNames(names []string) []string {
	clones := make([]string, len(names))
	for i, name := range names {
		clones[i] = strings.Clone(name)
	}
	return clones
}
