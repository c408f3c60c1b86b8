package filesink

import (
	"context"
	"io"
)

// A Destination keeps the parts of one output out of sight, and publishes them.
// R is its note of where a part's bytes are, which is saved as JSON.
//
// Create overlaps with Resume, Prepare and Publish, and drafts work in parallel.
type Destination[R any] interface {
	// Open checks the destination against what the state knows of it.
	Open(ctx context.Context, past Past) error
	// Sweep is called once no commit is pending, and before any Create. It frees
	// what earlier epochs of this lane left, except for the parts still open or held.
	Sweep(ctx context.Context, open []Part[R]) error
	// Create starts a part. name is its Entry.Name, or empty for a single file.
	// If seal is not nil, what is written is only a spool for it. ctx lasts as
	// long as the run.
	Create(ctx context.Context, name string, seal Seal) (Draft[R], error)
	// Resume is Draft.End for a part that an earlier epoch saved and left open.
	// That epoch may have written more since, and may still be writing.
	Resume(ctx context.Context, part Part[R], seal Seal) (R, error)
	// Prepare follows all the saves and ends of a checkpoint, which is saved next.
	Prepare(ctx context.Context, commit Commit[R]) error
	// Publish makes the parts visible, in order, and frees their spools. After a
	// crash it is repeated. An atomic pipeline calls it once, even with no parts.
	Publish(ctx context.Context, commit Commit[R]) error
	// Close is called if Open succeeded, when no other call is running. It must
	// keep whatever a checkpoint may name.
	Close() error
}

// A Draft is an open part. Small writes have been gathered into larger ones.
type Draft[R any] interface {
	io.Writer
	// Save marks what has been written. The function it returns makes that much
	// durable, and overlaps with later writes. Only a durable pipeline saves.
	Save() func(ctx context.Context) (R, error)
	// End seals the part and makes it ready to publish. It follows all other calls.
	End(ctx context.Context) (R, error)
}

// A Seal turns a whole spool into the file.
type Seal = func(file io.Writer, spool io.Reader) error

// Copy is the Seal of a spool that is already the file.
func Copy(file io.Writer, spool io.Reader) error {
	_, err := io.Copy(file, spool)
	return err
}

// Past is what the state knows of an output. It is zero if nothing was written.
type Past struct {
	// Begun counts the parts that this lane has begun.
	Begun uint64
	// Pending says that some are saved and may not be visible yet.
	Pending bool
}

// A Part is a file of the output.
type Part[R any] struct {
	Entry
	Ref R
}

// A Commit is what one checkpoint publishes.
type Commit[R any] struct {
	Parts []Part[R]
	// Begun is what Past.Begun is once the checkpoint is saved.
	Begun uint64
	// Held says that one run prepares the parts, and a later one publishes them.
	Held bool `json:"-"`
	// Success, if set, has Publish write this Success file, and nothing else.
	Success []byte `json:"-"`
}
