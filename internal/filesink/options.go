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

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/unpack"
)

const (
	defaultRollSize     = 128 << 20
	defaultRollInterval = 10 * time.Second
	// slowRollInterval is the default where a part is costly: in a remote store, or if it is sealed.
	slowRollInterval = time.Minute
	defaultGiveUp    = 2 * time.Minute
)

// Options describe an output. They are those of fs.Output, which documents them,
// and what only the command needs.
type Options struct {
	Path, Name   string
	Store        filestore.WritableStore
	Overwrite    bool
	Inputs       []string
	PartitionBy  []string
	Compress     Compression
	RollSize     int64
	RollInterval time.Duration
	OmitEmpty    bool
	GiveUp       time.Duration

	// Deferred, if set, makes the run one of several whose parts appear together.
	Deferred *DeferredPublish
}

// NamesFile reports whether a path looks like a file's: it ends in an extension
// made of letters, and not in a slash. The host or bucket of a URL is never a file.
func NamesFile(name string) bool {
	_, base := path.Split(withoutHost(filepath.ToSlash(name)))
	extension := path.Ext(strings.TrimLeft(base, "."))
	return len(extension) > 1 && strings.TrimFunc(extension[1:], unicode.IsLetter) == ""
}

// withoutHost returns what follows scheme://host/ in a URL, and any other path as it is.
func withoutHost(url string) string {
	if scheme, rest, found := strings.Cut(url, "://"); found && !strings.Contains(scheme, "/") {
		_, url, _ = strings.Cut(rest, "/")
	}
	return url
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
		return option.Error("--overwrite is only for a replay without --state: leave it out, or name another output")
	case o.RollSize < 0:
		return option.Error("--roll-size must be positive")
	case single && unpack.Suffix(o.Path) != "" && compressionOf(o.Path) == "":
		return fmt.Errorf("%s files can be read but not written: end the name in .gz or .zst", unpack.Suffix(o.Path))
	case single && o.Compress != "" && o.Compress.extension() != "" && o.Compress != compressionOf(o.Path) &&
		!strings.EqualFold(path.Ext(o.Path), ".parquet"):
		return option.Errorf("with --compress %s, end the file's name in %s", o.Compress, o.Compress.extension())
	}
	return o.validateEncoding(single)
}

// validateEncoding is the part of Validate that also applies to a pipe or standard output.
func (o Options) validateEncoding(single bool) error {
	if o.Compress != "" && o.Compress.extension() == "" {
		return option.Errorf("unknown --compress %q: use gzip or zstd", o.Compress)
	}
	if single && len(o.PartitionBy) > 0 {
		return option.Error("--partition-by makes folders: name a directory, with a / at the end")
	}
	for i, key := range o.PartitionBy {
		if key == "" || slices.Contains(o.PartitionBy[:i], key) {
			return option.Errorf("--partition-by %q: name each field once", strings.Join(o.PartitionBy, ","))
		}
	}
	return nil
}
