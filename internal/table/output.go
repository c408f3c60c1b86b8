package table

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/query/record"
)

// To ends a stream in a table, and returns the output's stage. Mistakes in the options
// are reported when the pipeline runs.
func To(blocks record.Stream, options Options) *flow.Stage {
	w := &writer{Options: options}
	w.stage = blocks.Pipeline().StageFor(flow.Identity{Kind: "table " + options.Name})
	blocks = flow.Apply(blocks, w.newFitter)
	if w.upserts() {
		blocks = flow.Apply(flow.Serial(blocks, w.number), w.newMarker)
		options.RollSize = cmp.Or(options.RollSize, mergedSize)
	}
	options.Columns.Host = w
	encoder, _ := encode.NewWith(format.Parquet, options.Columns) // only a format's name can be wrong
	filesink.ToTable(blocks, encoder, w.stage, w, filesink.TableOptions{
		Compress: options.Compress, RollSize: options.RollSize, Together: w.upserts(), Deferred: options.Deferred,
	})
	return w.stage
}

// Check returns the error with which a run of the named pipeline would refuse a table,
// or else a description of the table. It writes nothing.
func Check(ctx context.Context, options Options, pipeline string, kind filesink.RunKind) (string, error) {
	w := &writer{Options: options, backend: options.Open(filesink.QuickRetrier(), zap.NewNop())}
	err := options.Validate(kind == filesink.AtomicRun)
	if err == nil {
		err = w.load(ctx)
	}
	if err == nil && kind == filesink.FirstRun {
		err = checkOtherStates(w.latest.Load(), pipeline, "")
	}
	if err != nil {
		return "", fmt.Errorf("table %s: %w", options.Name, err)
	}
	description := "a new table"
	if at := w.latest.Load(); at.Exists {
		description = fmt.Sprintf("a table with %d columns", len(at.Columns))
	}
	if len(w.partitions) > 0 {
		description += ", partitioned by " + strings.Join(namesOf(w.partitions), ", ")
	}
	if len(w.Key) > 0 {
		description += ", with one row for each " + strings.Join(w.Key, ", ")
	}
	return description, nil
}
