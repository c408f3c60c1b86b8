package table

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// An Opener returns the back end of one table for one run. It does no I/O. The back
// end repeats its calls with retrier, which waits out an outage.
type Opener func(retrier filesink.Retrier, log *zap.Logger) Backend

// A Backend keeps the versions of one table, in one table format. Its methods may be
// called concurrently.
type Backend interface {
	// Traits does no I/O.
	Traits() Traits
	// Load returns the newest version. For a table that does not exist yet, that is a
	// Snapshot that lacks Exists. It fails if streamer cannot even read the table.
	Load(ctx context.Context) (*Snapshot, error)
	// Reserve is called before a data file is written that needs a table, or columns,
	// that base lacks. A format whose files carry field ids commits the definition now,
	// as Commit would, and returns the new version with its ids. Any other returns base.
	Reserve(ctx context.Context, base *Snapshot, wanted Definition) (*Snapshot, error)
	// Commit makes the version that follows base. It fails with ErrConflict if base is
	// not the newest, or if that cannot be told because a reply was lost. The caller then
	// finds out from Load and Changes whether the commit was made.
	Commit(ctx context.Context, base *Snapshot, commit Commit) error
	// Changes describes the versions after since up to and including until, oldest first.
	// It fails with ErrExpired if some are no longer kept.
	Changes(ctx context.Context, since int64, until *Snapshot) ([]Change, error)
	// Expire forgets the versions that were superseded more than keep ago, and deletes the
	// files that only they needed. If keep is negative, the table's own retention applies.
	Expire(ctx context.Context, keep time.Duration) error
	// Unreferenced returns those of some data files that no kept version has. It looks at
	// the table anew, and fails with ErrReplaced if that is no longer the table of at.
	Unreferenced(ctx context.Context, at *Snapshot, paths []string) ([]string, error)
}

// Errors of a Backend.
var (
	ErrConflict = errors.New("another writer has changed the table")
	ErrExpired  = errors.New("the table no longer keeps that version")
	ErrReplaced = errors.New("the table was removed or replaced while in use")
)

// Traits are what differs between table formats.
type Traits struct {
	// Zoneless says that a new column may hold timestamps without a time zone.
	Zoneless bool
	// EmptyPartitions says that an empty text is a partition of its own, and not null.
	EmptyPartitions bool
}

// NoVersion is the Version of a table that has had no commit.
const NoVersion = -1

// A Snapshot is one version of a table. It never changes.
type Snapshot struct {
	Exists bool
	// ID tells the table from an earlier one of the same name.
	ID string
	// Version grows with each commit of files, though not always by one.
	Version int64
	Columns []Column
	// Partitions is how new files are partitioned, and Spec is their File.Spec.
	Partitions []PartitionField
	Spec       int
	// Progress has the last Commit.Progress of each Commit.Writer.
	Progress map[string]int64

	// Own says that streamer created the table.
	Own bool
	// Unwritable, unless nil, names a feature of the table that streamer cannot write.
	Unwritable error
	// AppendOnly, unless nil, says why rows cannot be updated or deleted. Files may be compacted.
	AppendOnly error

	// Store holds the data files, and new ones go below the canonical path Root. Both are
	// set if the table exists, or if Reserve would not create it.
	Store *filesink.Client
	Root  string
	// Files returns the data files, in an order that is the same each time. They have the
	// Stats of at least the top-level columns that are named, where the table keeps any.
	Files func(ctx context.Context, stats []string) ([]File, error)
	// Handle is for the back end's own use.
	Handle any
}

// A Column is a field of a table, or a part of one.
type Column struct {
	Name string
	// Type is the whole type, with its parts. It never has the kinds JSON, Number, Uint64 or Nanos.
	Type types.Type
	// Parts are a struct's members, a list's element, or a map's key and value.
	Parts []Column
	// ID is the Parquet field id, or 0 in a format that goes by name.
	ID       int
	Required bool
	// Aliases are other names that it has in files without field ids.
	Aliases []string
	// Bits, if set, limits an Int32 to a signed number of that many bits.
	Bits int
}

// A Definition is the schema that a table is to have.
type Definition struct {
	// Columns are those of the base version, in their order and with their ids. New
	// columns follow them, as new members follow a struct's, and have the ID 0.
	Columns []Column
	// PartitionBy names the columns by whose values a new table is partitioned.
	PartitionBy []string
}

// A PartitionField is one level of a table's partitioning.
type PartitionField struct {
	Name string
	// Source is the column that it is made from. Data files that streamer writes keep it.
	Source string
	// Transform, unless nil, maps a value of Source that is not null to one of Type.
	Transform func(record.Value) record.Value
	Type      types.Type
}

// A File is a Parquet file of a table's rows.
type File struct {
	// Path is canonical in the table's store.
	Path string
	// Rows is 0 if the table does not say.
	Size, Rows int64
	// Partition has a value for each field of the partitioning that Spec stands for.
	Partition []Value `json:",omitempty"`
	Spec      int     `json:",omitempty"`
	Stats     []Stats `json:",omitempty"`
}

// Stats describe a scalar column of a file that lies in no list or map.
type Stats struct {
	// Path is the name of a column, and then those of members.
	Path []string
	// Min and Max are bounds of the values, or null if none are known.
	Min, Max Value
	// Nulls is negative if it is not known.
	Nulls int64
}

// An Operation is what a commit does to a table's rows.
type Operation uint8

// The operations.
const (
	// Append only adds rows.
	Append Operation = iota
	// Compact changes no row.
	Compact
	// Overwrite may add, update and delete rows.
	Overwrite
)

// A Commit makes one version. It may have no files at all.
type Commit struct {
	Operation Operation
	// Remove has files that Snapshot.Files returned.
	Add, Remove []File
	// Definition is set if Reserve has left a table or columns to be added.
	Definition *Definition
	// Writer, unless empty, has Progress recorded under that name, in the same step.
	Writer   string
	Progress int64
}

// A Change is what one version did. Its files need not have Stats.
type Change struct {
	Version   int64
	Operation Operation
	Added     []File
}
