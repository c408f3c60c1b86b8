package fs

import (
	"syscall"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink"
)

// Output describes where and how To writes. Only Path is required.
type Output struct {
	// Path is a directory of parts, or one file if it ends in an extension. On the
	// local file system it may also be a pipe, a device, or "-" for standard output.
	Path string
	// Store is where Path lies. The default is the local file system.
	Store filestore.WritableStore
	// Name names the output in logs and errors. Its saved state goes by its Path.
	Name string

	// Overwrite lets an atomic pipeline replace earlier output, once the new
	// output is complete.
	Overwrite bool
	// Inputs are the pipeline's input paths, which Overwrite never removes.
	Inputs []string
	// OmitEmpty creates nothing until there is a record, as suits bad records.
	OmitEmpty bool

	// PartitionBy names the fields whose values become name=value folders.
	PartitionBy []string
	// Compress defaults to what a file's extension says. Parquet applies it to
	// its pages, in place of snappy.
	Compress Compression
	// RollSize ends a part once it has this many bytes. The default is 128 MiB.
	RollSize int64
	// RollInterval is the time between publishing one set of parts and the next.
	// The default is 10 s, or 60 s for Parquet or a remote store. If it is negative,
	// each checkpoint publishes the parts.
	RollInterval time.Duration

	// GiveUp is how long a pipeline that would end by itself waits for a store that
	// is unavailable. The default is 2 minutes. An endless pipeline waits for ever.
	GiveUp time.Duration
}

// A Compression is a way to compress an output. The zero value is none.
type Compression string

// The values of Output.Compress.
const (
	Gzip Compression = "gzip"
	Zstd Compression = "zstd"
)

// ErrClosedPipe matches the error of a run whose reader has gone, as head does.
// A program sees it on standard output only if it ignores SIGPIPE.
var ErrClosedPipe error = syscall.EPIPE

// Write is To with the default options.
func Write[T any](in flow.Stream[T], encoder flow.Encoder[T], path string) {
	To(in, encoder, Output{Path: path})
}

// To ends a stream in a directory of parts, in one file, or on standard output.
//
// An atomic pipeline's output appears complete or not at all. Any other pipeline
// needs a directory, to which it adds parts that hold each record exactly once.
// Standard output, pipes and devices get records as they come.
func To[T any](in flow.Stream[T], encoder flow.Encoder[T], output Output) {
	filesink.To(in, encoder, filesink.Options{
		Path: output.Path, Store: output.Store, Name: output.Name,
		Overwrite: output.Overwrite, Inputs: output.Inputs, OmitEmpty: output.OmitEmpty,
		PartitionBy: output.PartitionBy, Compress: filesink.Compression(output.Compress),
		RollSize: output.RollSize, RollInterval: output.RollInterval, GiveUp: output.GiveUp,
	})
}
