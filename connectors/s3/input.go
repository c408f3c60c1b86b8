package s3

import (
	"context"
	"slices"

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
)

// Input says which objects to read, and how. It is the same type as fs.Input.
type Input = fs.Input

// Read returns the records of the objects that urls name now, in key order. A URL
// is a key, a folder, a glob or a comma list of those. Local paths may be among them.
func Read[T any](p *flow.Pipeline, decoder flow.Decoder[T], urls ...string) flow.Stream[T] {
	return From(p, decoder, NewClient(Config{}), Input{Paths: urls})
}

// Watch is Read that goes on with new objects until the pipeline is stopped.
func Watch[T any](p *flow.Pipeline, decoder flow.Decoder[T], urls ...string) flow.Stream[T] {
	return From(p, decoder, NewClient(Config{}), Input{Paths: urls, Watch: true})
}

// From is Read or Watch with a client and options.
func From[T any](p *flow.Pipeline, decoder flow.Decoder[T], client *Client, input Input) flow.Stream[T] {
	for _, url := range append([]string{input.After.MoveTo}, input.Paths...) {
		if err := Validate(url); err != nil {
			p.Stage("s3").OnOpen(func(context.Context) error { return err })
			input = Input{}
		}
	}
	if input.GiveUp == 0 {
		input.GiveUp = client.config.GiveUp
	}
	input.Stores = append(slices.Clip(input.Stores), client.Store())
	return fs.From(p, decoder, input)
}
