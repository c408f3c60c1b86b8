// Package delta writes streams into Delta Lake tables, exactly once, in a directory or
// in any other store that can create a file only if it is absent.
package delta

import (
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/table"
	"github.com/streamer/streamer/internal/table/delta"
)

// Output describes where and how To writes items of type T. Only Path is required.
type Output[T any] struct {
	// Path is the table's folder. The table is created if there is none.
	Path string
	// Store is where Path lies. The default is the local file system.
	Store filestore.WritableStore
	// PartitionBy names the partition columns of a new table. One that exists keeps its own.
	PartitionBy []string

	// Key makes the table keep one row for each value of these columns.
	Key []string
	// OrderBy names the column whose highest value decides which row that is. Without
	// it, and among equals, the last item wins.
	OrderBy string
	// DeleteWhen, unless nil, reports whether an item deletes the row of its key. It is
	// called on several goroutines.
	DeleteWhen func(T) bool
	// Replace lets an atomic pipeline take the place of rows that the table has.
	Replace Replace

	// Upkeep merges small files, and removes those that no kept version needs. By
	// default it is on for a table that streamer created.
	Upkeep Upkeep
	// KeepVersions is how long an old version stays readable. The default is the table's
	// retention, or else 7 days. If it is negative, none is kept.
	KeepVersions time.Duration

	// Compress applies to the pages of the data files, in place of snappy.
	Compress fs.Compression
	// RollSize ends a data file once it has this many bytes. The default is 128 MiB, or
	// 32 MiB with a Key.
	RollSize int64
	// RollInterval is the time between commits. The default is 10 s, or 60 s without
	// upkeep. If it is negative, each checkpoint commits.
	RollInterval time.Duration
	// GiveUp is that of fs.Output.
	GiveUp time.Duration
}

// Replace says which rows a run takes the place of. The zero value is none.
type Replace = table.Replace

// The values of Output.Replace.
const (
	// ReplacePartitions swaps the partitions that the run writes to.
	ReplacePartitions = table.ReplacePartitions
	// ReplaceAll swaps all rows.
	ReplaceAll = table.ReplaceAll
)

// Upkeep is a value of Output.Upkeep.
type Upkeep = table.Upkeep

// The values of Output.Upkeep, besides its default.
const (
	UpkeepOn  = table.UpkeepOn
	UpkeepOff = table.UpkeepOff
)

// Write is To with the default options.
func Write[T any](in flow.Stream[T], path string) { To(in, Output[T]{Path: path}) }

// To ends a stream of structs in a table, whose columns are those that codec.Parquet
// gives them. An atomic pipeline makes one commit, at its end.
func To[T any](in flow.Stream[T], output Output[T]) {
	table.ToValues(in, table.Options{
		Name: delta.Name(output.Store, output.Path), Open: delta.Opener(output.Store, output.Path),
		PartitionBy: output.PartitionBy, Key: output.Key, OrderBy: output.OrderBy, Replace: output.Replace,
		Upkeep: output.Upkeep, KeepVersions: output.KeepVersions, Compress: filesink.Compression(output.Compress),
		RollSize: output.RollSize, RollInterval: output.RollInterval, GiveUp: output.GiveUp,
	}, output.DeleteWhen)
}
