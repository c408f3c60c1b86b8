package delta

import (
	"slices"

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/table/tablesource"
)

// Input says which tables to read, and how. It is the same type as fs.Input, with the
// folders of tables as its Paths.
type Input = fs.Input

// Read returns the rows of a local table's current version. The decoder is a codec.Parquet.
func Read[T any](p *flow.Pipeline, decoder flow.Decoder[T], path string) flow.Stream[T] {
	return From(p, decoder, Input{Paths: []string{path}})
}

// Watch is Read that goes on with appended rows. It fails at a commit that updates or deletes any.
func Watch[T any](p *flow.Pipeline, decoder flow.Decoder[T], path string) flow.Stream[T] {
	return From(p, decoder, Input{Paths: []string{path}, Watch: true})
}

// From is Read or Watch with options, such as the Stores in which tables lie.
func From[T any](p *flow.Pipeline, decoder flow.Decoder[T], input Input) flow.Stream[T] {
	input.Stores = append(slices.Clip(input.Stores), &tablesource.Store{DeltaPaths: input.Paths})
	return fs.From(p, decoder, input)
}
