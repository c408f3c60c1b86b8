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

// Input says which files to read, and how. The fields are those of fs.Input, which
// documents them, and one more.
type Input struct {
	Paths []string
	Name  string
	Watch bool

	Exclude, Ignore []string
	Since, Until    time.Time
	Partitions      func(fields []flow.Field) bool
	ReadyMarker     string
	ReadySuccess    bool
	StartAtEnd      bool

	Poll, Settle, Stall  time.Duration
	NoEvents             bool
	OnChange             OnChange
	After                After
	KeepReceipts, GiveUp time.Duration

	MaxFile                 int64
	Interleave, OldestFirst bool

	Stores  []filestore.Store
	Stdin   io.Reader
	Control *Control

	// Assignment, unless nil, restricts a durable run that does not Watch to some files.
	Assignment *Assignment
}

// OnChange says what to do with a file that is rewritten with other bytes.
type OnChange = classify.OnChange

// A rewritten file is read as a new one, left unread, or rejected.
const (
	Reread       = classify.Reread
	IgnoreChange = classify.IgnoreChange
	FailOnChange = classify.FailOnChange
)

// After is fs.After.
type After struct {
	Delete bool
	MoveTo string
	Delay  time.Duration
}

func (a After) active() bool { return a.Delete || a.MoveTo != "" }

func (in Input) withDefaults() Input {
	in.Settle = cmp.Or(in.Settle, 2*time.Second)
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
		Poll: in.Poll, GiveUp: in.GiveUp, Stores: in.Stores, Stdin: in.Stdin,
	}, log, stats)
}
