// Package fs reads and writes local files, exactly once.
//
// Read, Watch and From turn files, folders and globs into a stream, through a
// decoder from package codec. Files may be compressed, and may be appended to,
// renamed and rotated while they are read. Output becomes visible by atomic
// rename, when a checkpoint commits.
package fs

import (
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource"
)

type (
	// Input says which files to read, and how. Only its Paths are required; its
	// other fields match the command's input options.
	Input = filesource.Input
	// After says what to do with a file once all of it is committed.
	After = filesource.After
	// OnChange says what to do with a file that is rewritten with other bytes.
	OnChange = filesource.OnChange
	// A Control reaches a running source, for its receipts or to redo files.
	Control = filesource.Control
	// A Receipt says what has become of an input file.
	Receipt = filesource.Receipt
	// A Selection chooses receipts.
	Selection = filesource.Selection
)

// A rewritten file is read as a new one, left unread, or rejected.
const (
	Reread       = filesource.Reread
	IgnoreChange = filesource.IgnoreChange
	FailOnChange = filesource.FailOnChange
)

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
func From[T any](p *flow.Pipeline, decoder flow.Decoder[T], input Input) flow.Stream[T] {
	return filesource.From(p, decoder, input)
}
