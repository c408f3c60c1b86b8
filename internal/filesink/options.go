// Package filesink is what outputs to directories and to S3 have in common: it
// routes encoded records to open parts, compresses, rolls and names the parts,
// and checkpoints them. A Destination only keeps bytes and makes them visible.
package filesink

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	defaultRollSize     = 128 << 20
	defaultRollInterval = 10 * time.Second
	// SlowRollInterval is the default where a part is costly: on S3, or if it is sealed.
	SlowRollInterval = time.Minute
)

// Options describe an output. Only Path is needed.
type Options struct {
	// Path is a directory of parts, or one file if it has an extension.
	Path string
	// Overwrite lets an atomic pipeline replace earlier output, once the new
	// output is complete.
	Overwrite bool
	// Inputs are the pipeline's input paths, which Overwrite never removes.
	Inputs []string
	// PartitionBy names the fields whose values become name=value folders.
	PartitionBy []string
	// Compress defaults to what a file's extension says. Parquet applies it to
	// its pages, in place of snappy.
	Compress Compression
	// RollSize ends a part once it has this many bytes. The default is 128 MiB.
	RollSize int64
	// RollInterval ends the open parts this long after it last did. The default
	// is 10 s, or 60 s for S3 or Parquet. If negative, each checkpoint ends them.
	RollInterval time.Duration
	// OmitEmpty creates nothing until there is a record, as suits bad records.
	OmitEmpty bool
	// Joint, if set, makes the run one of several whose output appears together.
	Joint *Joint
}

// NamesFile reports whether a path looks like a file's: it ends in an extension
// made of letters, and not in a slash.
func NamesFile(name string) bool {
	_, base := path.Split(filepath.ToSlash(name))
	extension := path.Ext(strings.TrimLeft(base, "."))
	return len(extension) > 1 && strings.TrimFunc(extension[1:], unicode.IsLetter) == ""
}

// Validate checks the options of an output that is a single file or a folder of
// parts, in a pipeline that is atomic or not.
func (o Options) Validate(single, atomic bool) error {
	switch {
	case o.Path == "":
		return errors.New("an output needs a path")
	case single && !atomic:
		return errors.New("one file cannot be committed piece by piece: name a directory, with a / at the end")
	case o.Overwrite && !atomic:
		return errors.New("--overwrite is only for a replay without --state: leave it out, or name another output")
	case o.RollSize < 0:
		return errors.New("--roll-size must be positive")
	case single && o.Compress != "" && o.Compress.Extension() != "" && o.Compress != compressionOf(o.Path) &&
		!strings.EqualFold(path.Ext(o.Path), ".parquet"):
		return fmt.Errorf("with --compress %s, end the file's name in %s", o.Compress, o.Compress.Extension())
	}
	return o.ValidateEncoding(single)
}

// ValidateEncoding is the part of Validate that also applies to a Stream.
func (o Options) ValidateEncoding(single bool) error {
	if o.Compress != "" && o.Compress.Extension() == "" {
		return fmt.Errorf("unknown --compress %q: use gzip or zstd", o.Compress)
	}
	if single && len(o.PartitionBy) > 0 {
		return errors.New("--partition-by makes folders: name a directory, with a / at the end")
	}
	for i, key := range o.PartitionBy {
		if key == "" || slices.Contains(o.PartitionBy[:i], key) {
			return fmt.Errorf("--partition-by %q: name each field once", strings.Join(o.PartitionBy, ","))
		}
	}
	return nil
}
