package flow

import "io"

// An Encoder turns items into the bytes that a connector delivers.
type Encoder[T any] interface {
	// Encode adds the steps that encode a stream for one destination.
	Encode(items Stream[T], to Target) Stream[Chunk]
	// Sealer returns nil if a file with this Layout.Extension is simply its
	// header and chunks, one after another. Otherwise those bytes are only a
	// spool, and the function returned turns the whole spool into the file.
	Sealer(extension string) func(file io.Writer, spool io.Reader) error
}

// A Target describes a destination to an Encoder.
type Target struct {
	// Name identifies the destination, in messages and in the encoder's state.
	Name  string
	Shape Shape
	// Keys are the fields whose values route a record: the partition columns of
	// Parts, which are left out of the data, or the subject tokens of Messages.
	Keys []string
	// CheckKeys, unless nil, refuses values of Keys that the destination cannot
	// take. An encoder should reject the records that have them. If it does not,
	// their whole chunk is rejected.
	CheckKeys func(values []string) error
	// Compression is gzip, zstd or empty. An encoder heeds it only in a format
	// that has a Sealer; the destination compresses the others.
	Compression string
}

// Shape is how a destination holds records.
type Shape uint8

const (
	// Parts are files, of which a new one starts when the Layout changes.
	Parts Shape = iota
	// Single is one file, so all chunks have the same Layout.
	Single
	// Messages have one chunk for each record, with no line end.
	Messages
)

// A Chunk is encoded records. Like all else in a batch, its slices and strings
// are valid only until the step that was given them returns.
type Chunk struct {
	Layout *Layout
	// Keys are the values of Target.Keys. A null is empty.
	Keys []string
	Data []byte
	// Records may be 0 in a chunk that only announces a Layout, so that an
	// output without records can still have its header.
	Records int
	// Origin is that of the first record.
	Origin Origin
}

// A Layout is what the records of one file have in common. It never changes, so
// it may be kept. Compare layouts by value.
type Layout struct {
	// Extension ends the file's name, as in ".csv".
	Extension string
	// Header starts the file.
	Header string
}
