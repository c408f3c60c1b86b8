package flow

import (
	"context"
	"errors"
	"io"
	"iter"
)

// A Decoder turns the bytes of files into items. Connectors move the bytes and
// know no formats; package codec has the decoders. Its methods may be called
// concurrently.
//
// A file is read in pieces, in parallel. A worker guesses where the first record
// of its piece starts and scans from there. Then, in order, the bytes left over
// from the previous piece are scanned up to the guess, with AtBoundary. If that
// consumes them all the guess was right; if not, the piece is scanned again.
type Decoder[T any] interface {
	// Validate reports a mistake in the decoder's type or options. A source calls it before it reads.
	Validate() error
	// Whole returns the reader for a file that can only be read once it is
	// finished, or nil for a file that is a sequence of records. A decoder that
	// returns nil for the Type of an archive is given that archive's members.
	Whole(file *File) WholeReader[T]
	// Transcoder returns what turns a file into UTF-8, or nil if nothing need be
	// done. head is the file's first bytes after decompression, at least 4 if it
	// has them. Everything below, offsets too, is about the transcoded bytes.
	Transcoder(head []byte) func(io.Reader) io.Reader
	// Inspect decides from a file's first bytes how it is read. Pass 64 KiB, or
	// all there is. Any error but ErrShortHead fails the file.
	Inspect(file *File, head []byte, end End) (Head, error)
	// NewScanner returns a scanner for one worker.
	NewScanner() Scanner[T]
	// MaxRecord is the size of the largest record. A reader that has more bytes
	// than this left over rejects their first line and goes on after it.
	MaxRecord() int
}

// ErrShortHead asks for a longer head. It is never returned with AtEOF.
var ErrShortHead = errors.New("the file's head is incomplete")

// A Head is the decision on how a file is read.
type Head struct {
	// Dialect is all that a Scanner needs to know. It is saved with the file's
	// offset. Many files share one, so it is worth storing only once.
	Dialect string
	// Bytes and Lines are what precedes the first record: marks, titles, header.
	Bytes, Lines int
}

// End says what follows the bytes given to a decoder.
type End uint8

const (
	// MoreFollows means that the bytes may stop in the middle of a record.
	MoreFollows End = iota
	// AtBoundary means that they stop at a position that Guess returned, and that
	// a record has been found after it.
	AtBoundary
	// AtEOF means that the file is finished. A scan then consumes everything.
	AtEOF
)

// A Scanner finds records. It is used by one goroutine at a time.
type Scanner[T any] interface {
	// Reset lets the scanner reuse the memory of all its runs and their items.
	// Call it before each batch.
	Reset()
	// Guess returns the first position past 0 in data at which a record is likely
	// to start, or -1.
	Guess(dialect string, data []byte) int
	// Scan finds the complete records in data, which starts with one. It has no
	// effect but its result. data must stay unchanged until Reset.
	Scan(dialect string, data []byte, end End) Run[T]
}

// A Run is consecutive records that have been found and not yet decoded.
type Run[T any] struct {
	// Bytes and Lines are how much of the data they take up.
	Bytes, Lines int
	// Records counts them, bad ones too.
	Records int
	// Closed says of a run that was scanned AtEOF that no further bytes could continue
	// its last record.
	Closed bool
	// Dialect, if set, is that of what follows the run, which a new header has ended.
	// The scan then stops there, even AtEOF.
	Dialect string
	// Decode appends their items and rejects to out, given where the run starts.
	// It is called at most once, by the worker that scanned.
	Decode func(at Origin, out *Batch[T])
}

// A WholeReader reads a finished file as sections, leaving out its first skip
// records. content stays readable until the batch of every section has ended.
type WholeReader[T any] func(ctx context.Context, content io.ReaderAt, size, skip int64) iter.Seq2[Section[T], error]

// A Section is consecutive records of a file that is read whole.
type Section[T any] struct {
	Records int64
	// Bytes, if known, is about how much memory they take once decoded. It keeps the
	// sections of small files that expand greatly from sharing one batch.
	Bytes int
	// Decode appends their items and rejects to out. Sections may be decoded
	// concurrently, on any worker. An error fails the file.
	Decode func(out *Batch[T]) error
}
