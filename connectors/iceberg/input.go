package iceberg

import (
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/table/tablesource"
)

// Input says which tables to read, and how. It is the same type as fs.Input, with the
// names of tables as its Paths.
type Input = fs.Input

// Read returns the rows of a table's current snapshot. The decoder is a codec.Parquet.
func Read[T any](p *flow.Pipeline, decoder flow.Decoder[T], catalog *Catalog, table string) flow.Stream[T] {
	return From(p, decoder, catalog, Input{Paths: []string{table}})
}

// Watch is Read that goes on with appended rows. It fails at a commit that updates or deletes any.
func Watch[T any](p *flow.Pipeline, decoder flow.Decoder[T], catalog *Catalog, table string) flow.Stream[T] {
	return From(p, decoder, catalog, Input{Paths: []string{table}, Watch: true})
}

// From is Read or Watch with options.
func From[T any](p *flow.Pipeline, decoder flow.Decoder[T], catalog *Catalog, input Input) flow.Stream[T] {
	urls := make([]string, len(input.Paths))
	for i, table := range input.Paths {
		urls[i] = parseName(p, table).String()
	}
	input.Paths, input.Stores = urls, []filestore.Store{&tablesource.Store{Catalog: catalog.client.Find}}
	return fs.From(p, decoder, input)
}
