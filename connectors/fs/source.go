// Package fs reads and writes files, exactly once: local ones, and those of any
// filestore.Store.
//
// Read, Watch and From turn files, folders and globs into a stream, through a
// decoder from package codec. Files may be compressed, and may be appended to,
// renamed and rotated while they are read. Write and To end a stream in files, which
// become visible when a checkpoint commits.
package fs

import (
	"context"
	"io"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource"
)

// Input says which files to read, and how. Only Paths is required.
type Input struct {
	// Paths are files, folders, globs or comma lists of those. "-" is Stdin.
	Paths []string
	// Name ties the source to its saved progress, and names it in logs. Without one
	// it is known by its Paths. It keeps its progress when it is first given a name.
	Name string
	// Watch keeps reading what is added, until the pipeline is stopped.
	Watch bool

	// Exclude skips the files and folders that match one of these globs: by name,
	// by their path below the input, or by their whole path.
	Exclude []string
	// Ignore names files and folders that are never input, such as the pipeline's own
	// outputs and state.
	Ignore []string
	// Since and Until, unless zero, choose the files modified in [Since, Until).
	Since, Until time.Time
	// Partitions is given the name=value folders on the way to a folder, and
	// returns false if nothing in that folder is wanted.
	Partitions func(fields []flow.Field) bool
	// ReadyMarker holds a file back until one exists whose name has this suffix added.
	ReadyMarker string
	// ReadySuccess holds a folder back until it has a _SUCCESS file.
	ReadySuccess bool
	// StartAtEnd makes the first run skip what is already there.
	StartAtEnd bool

	// Poll is the time between listings. The default grows with their length.
	Poll time.Duration
	// Settle is the quiet time after which a closed file counts as finished. The default is 2 s.
	Settle time.Duration
	// Stall is the longest pause of a writer that cannot be seen, as on a network file
	// system. The default is 5 minutes.
	Stall time.Duration
	// NoEvents trusts only listings, for a mount whose change events or leases mislead.
	NoEvents bool
	// OnChange is what happens to a file that is rewritten with other bytes.
	OnChange OnChange
	// After is what happens to a file once all of it is committed.
	After After
	// KeepReceipts is how long a file that has gone is remembered. The default is a day.
	KeepReceipts time.Duration
	// GiveUp is how long a run that does not Watch waits for a store that is
	// unavailable. The default is 2 minutes.
	GiveUp time.Duration

	// MaxFile limits what is held in memory to unpack a file: a decompressor's window,
	// or a packed file that is read whole. The default is 1 GiB.
	MaxFile int64
	// Interleave lets the records of several compressed or remote files mix, so
	// that they are decoded at once. Their origins still give the order.
	Interleave bool
	// OldestFirst reads the rotations of a log from the oldest to the newest, and then
	// the log itself, rather than in path order. It also sets flow.File.Log.
	OldestFirst bool

	// Stores are where paths may lie besides the local file system.
	Stores []filestore.Store
	// Stdin is what "-" reads. The default is os.Stdin.
	Stdin io.Reader
	// Control, if set, reaches the source while it runs.
	Control *Control
}

// OnChange says what to do with a file that is rewritten with other bytes.
type OnChange uint8

const (
	// Reread reads it as a new file.
	Reread = OnChange(filesource.Reread)
	// IgnoreChange leaves it unread.
	IgnoreChange = OnChange(filesource.IgnoreChange)
	// FailOnChange rejects it as a bad file.
	FailOnChange = OnChange(filesource.FailOnChange)
)

// After says what to do with a file once all of it is committed. The zero value
// leaves it in place.
type After struct {
	Delete bool
	// MoveTo is a folder in the file's store. The path below the input is kept.
	MoveTo string
	// Delay is how long the file must have been unchanged. Under Watch the default
	// is a minute. A negative Delay is none.
	Delay time.Duration
}

// Read returns the records of the files that paths name now, in path order.
// A path is a file, a folder, a glob, a comma list of those, or "-" for stdin.
func Read[T any](p *flow.Pipeline, decoder flow.Decoder[T], paths ...string) flow.Stream[T] {
	return From(p, decoder, Input{Paths: paths})
}

// Watch is Read that goes on with new files and appended records until the
// pipeline is stopped.
func Watch[T any](p *flow.Pipeline, decoder flow.Decoder[T], paths ...string) flow.Stream[T] {
	return From(p, decoder, Input{Paths: paths, Watch: true})
}

// From is Read or Watch with options.
func From[T any](p *flow.Pipeline, decoder flow.Decoder[T], in Input) flow.Stream[T] {
	return filesource.From(p, decoder, in.inner())
}

// Versions watches an input for operators.ReloadingLookup. It finds a new version whenever the
// files have changed and are finished.
func Versions(in Input) func(ctx context.Context, read func(unchanged func() bool) error) error {
	return filesource.Versions(in.inner())
}

func (in Input) inner() filesource.Input {
	return filesource.Input{
		Paths: in.Paths, Name: in.Name, Watch: in.Watch,
		Exclude: in.Exclude, Ignore: in.Ignore, Since: in.Since, Until: in.Until, Partitions: in.Partitions,
		ReadyMarker: in.ReadyMarker, ReadySuccess: in.ReadySuccess, StartAtEnd: in.StartAtEnd,
		Poll: in.Poll, Settle: in.Settle, Stall: in.Stall, NoEvents: in.NoEvents,
		OnChange: filesource.OnChange(in.OnChange), After: filesource.After(in.After), KeepReceipts: in.KeepReceipts, GiveUp: in.GiveUp,
		MaxFile: in.MaxFile, Interleave: in.Interleave, OldestFirst: in.OldestFirst,
		Stores: in.Stores, Stdin: in.Stdin, Control: in.Control.inner(),
	}
}
