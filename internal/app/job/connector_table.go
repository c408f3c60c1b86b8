package job

import (
	"context"
	"errors"
	"fmt"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/spec"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps"
	"github.com/streamer/streamer/internal/table"
	"github.com/streamer/streamer/internal/table/delta"
)

// deltaSink is the sink of a Delta table in a store, which is nil for the local file system.
func (p *Program) deltaSink(at location, o spec.Output, store filestore.WritableStore) (sink, error) {
	if at.standard {
		return sink{}, errors.New("a Delta table is a folder: name one with -o")
	}
	path := at.path
	if store == nil {
		path = canonical(path) // it names the output in the state, so all its spellings must be one
	}
	return p.tableSink(at, o, delta.Name(store, path), delta.Opener(store, path))
}

// tableSink is the sink of a table in any format. name is its canonical path or URL.
func (p *Program) tableSink(at location, o spec.Output, name string, open table.Opener) (sink, error) {
	options, err := p.tableOptions(o, name, open)
	if err != nil {
		return sink{}, fmt.Errorf("output %s: %w", at.name, err)
	}
	var markDeletes steps.Step
	if o.DeleteWhen != "" {
		markDeletes, err = steps.Mark(table.DeletedField, o.DeleteWhen, p.locale)
		if err != nil {
			return sink{}, fmt.Errorf("output %s: --delete-when: %w", at.name, err)
		}
	}
	return sink{
		identity: name,
		records: func(blocks record.Stream, _ flow.Encoder[record.Block], publish *filesink.DeferredPublish) *flow.Stage {
			if markDeletes.Apply != nil {
				blocks = markDeletes.Apply(blocks, blocks.Pipeline().Stage("output delete-when"))
			}
			own := options
			own.Deferred = publish
			return table.To(blocks, own)
		},
		check: func(ctx context.Context) (string, error) { return table.Check(ctx, options, p.spec.Name, p.runKind()) },
	}, nil
}

func (p *Program) tableOptions(o spec.Output, name string, open table.Opener) (options table.Options, err error) {
	options = table.Options{
		Name: name, Open: open, PartitionBy: o.PartitionBy.Split(), Key: o.Key.Split(), OrderBy: o.OrderBy, Deletes: o.DeleteWhen != "",
		Replace: table.Replace(o.Replace), Upkeep: table.Upkeep(o.Upkeep), KeepVersions: o.KeepVersions.ZeroAs(-1),
		Compress: filesink.Compression(o.Compress), RollSize: int64(o.RollSize), RollInterval: o.RollInterval.ZeroAs(-1),
		GiveUp: p.giveUp(), Locale: p.locale,
	}
	switch {
	case o.Overwrite:
		err = errors.New("a table keeps its history: use --replace all in place of --overwrite")
	case o.Format != "" && o.Format != spec.Delta && o.Format != format.Parquet:
		err = fmt.Errorf("a table's files are Parquet: leave out --output-format %s", o.Format)
	case p.spec.Cluster != "" && o.Key != "" && o.OrderBy == "":
		err = errors.New("workers read their files in no order, so no record of a key is the last: add --order-by")
	case p.spec.Cluster != "" && p.mode == Run && o.DeleteWhen != "":
		err = errors.New("--delete-when cannot go with run --cluster, since one worker would not know of another's deletes: run it on one machine")
	default:
		err = p.adoptResultKey(&options)
	}
	if err != nil {
		return options, err
	}
	o.Format = format.Parquet
	options.Columns, err = p.encodeOptions(o)
	if err != nil {
		return options, err
	}
	return options, options.Validate(p.atomic())
}

// adoptResultKey makes a table keep one row for each result that the steps may give again.
func (p *Program) adoptResultKey(options *table.Options) error {
	options.Deletes = options.Deletes || p.deletes()
	switch key, err := p.resultKey(); {
	case len(options.Key) > 0:
	case err != nil && p.updates():
		return fmt.Errorf("%w: keep it, or name the table's key with --key", err)
	case err == nil && (p.updates() || p.writesOnce() && p.results.producer >= 0): // a second replay replaces its results
		options.Key, options.Updates = key, true
	}
	return nil
}

// checkNoTable refuses the options of a table for an output that is none.
func checkNoTable(o spec.Output) error {
	given := spec.Output{Key: o.Key, OrderBy: o.OrderBy, DeleteWhen: o.DeleteWhen, Replace: o.Replace, Upkeep: o.Upkeep, KeepVersions: o.KeepVersions}
	if flags := spec.AsFlags(&given); len(flags) > 0 {
		return fmt.Errorf("%s is only for a table: add --output-format delta, or leave it out for %s", flags[0], Shown(o.To))
	}
	return nil
}
