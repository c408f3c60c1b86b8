package iceberg

import (
	"context"
	"time"

	"github.com/streamer/streamer/connectors/delta"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/table"
	"github.com/streamer/streamer/internal/table/iceberg"
)

// Output describes where and how To writes items of type T. Only Table is required. The
// other fields mean what they do in delta.Output.
type Output[T any] struct {
	// Table is created if there is none, and so is its namespace.
	Table       string
	PartitionBy []string

	Key        []string
	OrderBy    string
	DeleteWhen func(T) bool
	Replace    delta.Replace

	Upkeep       delta.Upkeep
	KeepVersions time.Duration

	Compress     fs.Compression
	RollSize     int64
	RollInterval time.Duration
	GiveUp       time.Duration
}

// Write is To with the default options.
func Write[T any](in flow.Stream[T], catalog *Catalog, table string) {
	To(in, catalog, Output[T]{Table: table})
}

// To ends a stream of structs in a table, whose columns are those that codec.Parquet
// gives them. An atomic pipeline makes one commit, at its end.
func To[T any](in flow.Stream[T], catalog *Catalog, output Output[T]) {
	name := parseName(in.Pipeline(), output.Table)
	table.ToValues(in, table.Options{
		Name: name.String(), Open: catalog.client.Opener(name),
		PartitionBy: output.PartitionBy, Key: output.Key, OrderBy: output.OrderBy, Replace: output.Replace,
		Upkeep: output.Upkeep, KeepVersions: output.KeepVersions, Compress: filesink.Compression(output.Compress),
		RollSize: output.RollSize, RollInterval: output.RollInterval, GiveUp: output.GiveUp,
	}, output.DeleteWhen)
}

// parseName has a mistake reported when the pipeline runs.
func parseName(p *flow.Pipeline, table string) iceberg.Name {
	name, err := iceberg.ParseName(table)
	if err != nil {
		p.Stage("iceberg").OnOpen(func(context.Context) error { return err })
	}
	return name
}
