package fs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink"
)

// Output describes where and how To writes. Only Path is needed; the other
// fields are Overwrite, Inputs, PartitionBy, Compress, RollSize, RollInterval
// and OmitEmpty.
type Output = filesink.Options

// A Compression is a way to compress an output.
type Compression = filesink.Compression

// The values of Output.Compress.
const (
	Gzip = filesink.Gzip
	Zstd = filesink.Zstd
)

// ErrClosedPipe matches the error of a run whose reader has gone, as head does.
// A program sees it on standard output only if it ignores SIGPIPE.
var ErrClosedPipe error = syscall.EPIPE

// Write is To with the default options.
func Write[T any](in flow.Stream[T], encoder flow.Encoder[T], path string) {
	To(in, encoder, Output{Path: path})
}

// To ends a stream in a directory of parts, in one file, or, if the path is "-",
// on standard output.
//
// An atomic pipeline's output appears complete or not at all. Any other pipeline
// needs a directory, to which it adds parts that hold each record exactly once.
// Standard output, pipes and devices get records as they come.
func To[T any](in flow.Stream[T], encoder flow.Encoder[T], output Output) {
	outputOn(disk.OS{}, in, encoder, output)
}

func outputOn[T any](fsys disk.FS, in flow.Stream[T], encoder flow.Encoder[T], output Output) {
	id, shape := outputID(output), outputShapeOf(output.Path)
	if shape == outputDirectory && in.Pipeline().Durable() {
		id = claimedID(in.Pipeline().Store(), output.Path, id)
	}
	stage := in.Pipeline().Stage(id)
	if shape == outputStream {
		filesink.Stream(in, stage, encoder, output, func() (io.WriteCloser, error) { return openOutputStream(output.Path) })
		return
	}
	single := shape == outputFile
	filesink.To(in, stage, encoder, filesink.Output[staged]{
		Options: output, Single: single,
		Destination: &outputChoice{choose: func() filesink.Destination[staged] {
			if stage.Pipeline().Atomic() {
				return &wholeOutput{drafts: newDrafts(fsys), options: output, single: single, others: outputsBeside(stage)}
			}
			return newRollingOutput(fsys, stage, output)
		}},
	})
}

// outputChoice waits for Open, when it is known whether the pipeline is atomic.
type outputChoice struct {
	filesink.Destination[staged]
	choose func() filesink.Destination[staged]
}

func (c *outputChoice) Open(ctx context.Context, past filesink.Past) error {
	c.Destination = c.choose()
	return c.Destination.Open(ctx, past)
}

// A RunKind tells CheckOutput how the pipeline would run.
type RunKind int

const (
	// AtomicRun has no state and no endless source.
	AtomicRun RunKind = iota
	// FirstRun is any other run that starts from the beginning.
	FirstRun
	// LaterRun resumes from a state. Whether the output belongs to that state is
	// checked only when it runs.
	LaterRun
)

// CheckOutput returns the error with which a run would refuse an output. It writes nothing.
func CheckOutput(output Output, run RunKind) error {
	if err := checkOutput(output, run); err != nil {
		return fmt.Errorf("%s: %w", outputID(output), err)
	}
	return nil
}

func checkOutput(output Output, run RunKind) error {
	shape := outputShapeOf(output.Path)
	if shape == outputStream {
		return output.ValidateEncoding(true)
	}
	if err := output.Validate(shape == outputFile, run == AtomicRun); err != nil {
		return err
	}
	switch run {
	case AtomicRun:
		return (&wholeOutput{options: output, single: shape == outputFile}).Open(context.Background(), filesink.Past{})
	case FirstRun:
		return cmp.Or(outputWritable(output.Path), checkUnclaimed(output.Path, "", ""))
	}
	return outputWritable(output.Path)
}

const outputIDPrefix = "output "

func outputID(output Output) string {
	return outputIDPrefix + filepath.ToSlash(filepath.Clean(output.Path))
}

// outputsBeside returns the paths of a pipeline's other outputs.
func outputsBeside(own *flow.Stage) (paths []string) {
	for _, stage := range own.Pipeline().Stages() {
		if path, ok := strings.CutPrefix(stage.ID(), outputIDPrefix); ok && stage != own {
			paths = append(paths, path)
		}
	}
	return paths
}

type outputShape int

const (
	outputDirectory outputShape = iota
	outputFile
	outputStream
)

// outputShapeOf goes by what is at the path, and else by its name.
func outputShapeOf(path string) outputShape {
	if outputStandard(path) != nil {
		return outputStream
	}
	switch info, err := os.Stat(path); {
	case err != nil && filesink.NamesFile(path), err == nil && info.Mode().IsRegular():
		return outputFile
	case err != nil || info.IsDir():
		return outputDirectory
	}
	return outputStream
}

func outputStandard(path string) *os.File {
	switch path {
	case "-", "/dev/stdout":
		return os.Stdout
	case "/dev/stderr":
		return os.Stderr
	}
	return nil
}

func openOutputStream(path string) (io.WriteCloser, error) {
	if file := outputStandard(path); file != nil {
		return outputLeftOpen{file}, nil
	}
	return os.OpenFile(path, os.O_WRONLY, 0)
}

type outputLeftOpen struct{ io.Writer }

func (outputLeftOpen) Close() error { return nil }

// outputWritable checks that files can be made in dir, once it has been made.
func outputWritable(dir string) error {
	dir = filepath.Clean(dir)
	switch info, err := os.Stat(dir); {
	case errors.Is(err, os.ErrNotExist) && filepath.Dir(dir) != dir:
		return outputWritable(filepath.Dir(dir))
	case err != nil:
		return disk.Advise(err)
	case !info.IsDir():
		return fmt.Errorf("%s is not a directory: name another output", dir)
	}
	return disk.Writable(dir)
}
