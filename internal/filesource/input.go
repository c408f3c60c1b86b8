// Package filesource is the source that reads the files of every store.
//
// It works in rounds (round.go). In each, package discover lists files, package classify
// decides from their entries in package ledger what to do with them (queue.go), and the
// new bytes are read in parallel (reader.go) and joined into records by package frame.
package filesource

import (
	"cmp"
	"io"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// DefaultSettle is the Settle of an Input that has none.
const DefaultSettle = 2 * time.Second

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
	// Ignore names files and folders that are never input: the pipeline's own
	// outputs, rejects and state.
	Ignore []string
	// Since and Until, unless zero, choose the files modified in [Since, Until).
	Since, Until time.Time
	// Partitions is given the name=value folders on the way to a folder, and
	// returns false if nothing in that folder is wanted.
	Partitions func(fields []flow.Field) bool
	// ReadyMarker holds a file until one exists whose name has this suffix added.
	ReadyMarker string
	// ReadySuccess holds a folder until it has a _SUCCESS file.
	ReadySuccess bool
	// StartAtEnd makes the first run skip what is already there.
	StartAtEnd bool

	// Poll is the time between listings. The default grows with their length.
	Poll time.Duration
	// Settle is the quiet time after which a closed file counts as finished. The default is 2 s.
	Settle time.Duration
	// Stall is the longest pause of a writer that cannot be seen. The default is 5 minutes.
	Stall time.Duration
	// NoEvents trusts only listings, as on a network file system.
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

	// MaxFile limits the decompressed size of a compressed file that is read
	// whole, and so held in memory. The default is 1 GiB.
	MaxFile int64
	// Interleave lets the records of several compressed or remote files mix, so
	// that they are decoded at once. Their origins still give the order.
	Interleave bool

	// Share, unless nil, restricts a durable run that does not Watch to some files.
	Share *Share
	// Volumes are where paths may lie besides the local file system.
	Volumes []filestore.Volume
	// Stdin is what "-" reads. The default is os.Stdin.
	Stdin io.Reader
	// Control, if set, reaches the source while it runs.
	Control *Control
}

// OnChange says what to do with a file that is rewritten with other bytes.
type OnChange = classify.OnChange

// A rewritten file is read as a new one, left unread, or rejected.
const (
	Reread       = classify.Reread
	IgnoreChange = classify.IgnoreChange
	FailOnChange = classify.FailOnChange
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

func (a After) active() bool { return a.Delete || a.MoveTo != "" }

func (in Input) withDefaults() Input {
	in.Settle = cmp.Or(in.Settle, DefaultSettle)
	in.Stall = max(cmp.Or(in.Stall, 5*time.Minute), in.Settle)
	in.KeepReceipts = cmp.Or(in.KeepReceipts, 24*time.Hour)
	in.GiveUp = cmp.Or(in.GiveUp, 2*time.Minute)
	in.MaxFile = cmp.Or(in.MaxFile, 1<<30)
	if in.Watch {
		in.After.Delay = cmp.Or(in.After.Delay, time.Minute)
	}
	if in.Stdin == nil {
		in.Stdin = os.Stdin
	}
	return in
}

func (in Input) finder(log *zap.Logger, stats *flow.StageStats) *discover.Finder {
	in = in.withDefaults()
	return discover.NewFinder(discover.Rules{
		Paths: in.Paths, Exclude: in.Exclude, Ignore: in.Ignore, MoveTo: in.After.MoveTo, Since: in.Since, Until: in.Until,
		Partitions: in.Partitions, ReadyMarker: in.ReadyMarker, ReadySuccess: in.ReadySuccess,
		Watch: in.Watch, NoEvents: in.NoEvents, Removes: in.After.active(),
		Poll: in.Poll, GiveUp: in.GiveUp, Volumes: in.Volumes, Stdin: in.Stdin,
	}, log, stats)
}
