// Command library does the benchmark's jobs as a Go program would. Its arguments
// are a task, the input, and the outputs.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
)

// A job is the pipeline that a task builds, with its input and outputs.
type job struct {
	pipeline *flow.Pipeline
	input    string
	outputs  []string
	// output has the options of every output.
	output fs.Output
	// argument is the task's text, pattern or table.
	argument string
}

func main() {
	j := &job{pipeline: flow.New(flow.Options{})}
	flag.StringVar(&j.argument, "with", "", "the task's text, pattern or table")
	flag.BoolFunc("zstd", "compress the outputs", func(string) error { j.output.Compress = fs.Zstd; return nil })
	flag.Parse()
	if flag.NArg() < 3 || tasks[flag.Arg(0)] == nil {
		log.Fatal("name a task, an input and an output")
	}
	j.input, j.outputs = flag.Arg(1), flag.Args()[2:]
	tasks[flag.Arg(0)](j)
	if err := j.pipeline.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func read[T any](j *job, decoder flow.Decoder[T]) flow.Stream[T] {
	if s3.IsURL(j.input) {
		return s3.Read(j.pipeline, decoder, j.input)
	}
	return fs.Read(j.pipeline, decoder, j.input)
}

func write[T any](j *job, items flow.Stream[T], encoder flow.Encoder[T]) {
	for _, path := range j.outputs {
		output := j.output
		output.Path = path
		fs.To(items, encoder, output)
	}
}
