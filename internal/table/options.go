package table

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/format/encode"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
)

// Options describe a table as an output. Most are those of delta.Output, which documents them.
type Options struct {
	// Name is the table's canonical path or URL. It ties the output to its saved state.
	Name string
	Open Opener

	PartitionBy []string
	Key         []string
	OrderBy     string
	// Updates says that a record replaces earlier ones even if Key is empty, as a total over all records does.
	Updates bool
	// Deletes says that a record whose field DeletedField is true deletes the row of its key.
	Deletes bool
	Replace Replace

	Upkeep       Upkeep
	KeepVersions time.Duration

	Compress     filesink.Compression
	RollSize     int64
	RollInterval time.Duration
	GiveUp       time.Duration

	Columns encode.Options
	// Locale reads text for the table's columns of other types.
	Locale   record.Locale
	Deferred *filesink.DeferredPublish
}

// DeletedField marks the records that are deletes. No table gets it as a column.
const DeletedField = plan.DeletedField

// Replace says which of a table's rows a run takes the place of. The zero value is none.
type Replace string

// The values of Options.Replace.
const (
	ReplacePartitions Replace = "partitions"
	ReplaceAll        Replace = "all"
)

// Upkeep says whether small files are merged and old versions removed. By default
// they are in a table that streamer created.
type Upkeep string

// The values of Options.Upkeep.
const (
	UpkeepOn  Upkeep = "on"
	UpkeepOff Upkeep = "off"
)

func (o Options) upserts() bool { return o.Updates || len(o.Key) > 0 }

// Validate checks the options for a pipeline that is atomic or not.
func (o Options) Validate(atomic bool) error {
	switch {
	case o.Name == "":
		return errors.New("a table needs a path, and a URL the Store of its scheme")
	case o.OrderBy != "" && !o.upserts():
		return option.Error("--order-by chooses among the records of one key: add --key")
	case o.Deletes && !o.upserts():
		return option.Error("--delete-when deletes the row of a key: add --key")
	case slices.Contains(o.Key, "") || len(slices.Compact(slices.Sorted(slices.Values(o.Key)))) < len(o.Key):
		return option.Errorf("--key %q: name each field once", strings.Join(o.Key, ","))
	case o.Replace != "" && o.Replace != ReplacePartitions && o.Replace != ReplaceAll:
		return option.Errorf("unknown --replace %q: use partitions or all", o.Replace)
	case o.Replace != "" && !atomic:
		return option.Error("--replace commits once, at the end: it is only for a replay without --state or --cluster")
	case o.Upkeep != "" && o.Upkeep != UpkeepOn && o.Upkeep != UpkeepOff:
		return option.Errorf("unknown --upkeep %q: use on or off", o.Upkeep)
	case o.KeepVersions != 0 && o.Upkeep == UpkeepOff:
		return option.Error("--keep-versions has no effect with --upkeep off: leave one out")
	}
	return filesink.Options{Path: o.Name, PartitionBy: o.PartitionBy, Compress: o.Compress, RollSize: o.RollSize}.Validate(false, atomic)
}
