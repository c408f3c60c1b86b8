package filesink

import (
	"context"
	"io"
)

// A destination keeps the parts of one output out of sight, and publishes them.
// R is its reference to a part's bytes, which checkpoints save as JSON.
//
// Create overlaps with Resume, Prepare and Publish, and drafts work in parallel.
type destination[R any] interface {
	// Open checks the destination against what the state knows of it. It writes nothing.
	Open(ctx context.Context, past history) error
	// Sweep is called once no commit is pending, and before any Create. It frees
	// what earlier epochs of this lane left, except for the parts to keep.
	Sweep(ctx context.Context, keep []partRef[R]) error
	drafter[R]
	// Prepare follows all the saves and ends of a checkpoint, which is saved next.
	Prepare(ctx context.Context, commit commit[R]) error
	// Publish makes the parts visible, in order, and frees their spools. After a
	// crash it is repeated. An atomic pipeline calls it once, even with no parts.
	Publish(ctx context.Context, commit commit[R]) error
	// Close is called if Open succeeded, when no other call is running. It must
	// keep whatever a checkpoint may name.
	Close() error
}

// A drafter starts the parts of a destination.
type drafter[R any] interface {
	// Create starts a part. name is its Entry.Name, or empty for a single file.
	// If seal is not nil, what is written is only a spool for it. ctx lasts as
	// long as the run.
	Create(ctx context.Context, name string, seal sealFunc) (draft[R], error)
	// Resume is draft.End for a part that an earlier epoch saved and left open.
	// That epoch may have written more since, and may still be writing, so the
	// saved bytes are always copied through seal.
	Resume(ctx context.Context, part partRef[R], seal sealFunc) (R, error)
}

// A draft takes the bytes of an open part. Small writes have been gathered into larger ones.
type draft[R any] interface {
	io.Writer
	// Save marks what has been written. The function that it returns makes that
	// much durable, and overlaps with later writes. Only a durable pipeline saves.
	Save() func(ctx context.Context) (R, error)
	// End seals the part and makes it ready to publish. It follows all other calls.
	End(ctx context.Context) (R, error)
}

// A sealFunc turns a whole spool into the file, as for Parquet, whose layout is
// known only at the end.
type sealFunc = func(file io.Writer, spool io.Reader) error

// copySpool is the sealFunc of a spool that is already the file.
func copySpool(file io.Writer, spool io.Reader) error {
	_, err := io.Copy(file, spool)
	return err
}

// A history is what the state knows of an output. It is zero if nothing was written.
type history struct {
	// Begun counts the parts that this lane has begun.
	Begun uint64
	// Pending says that some are saved and may not be visible yet.
	Pending bool
	// Ended counts the parts that have been in an intent, and Shown those that were then published.
	Ended uint64 `json:",omitempty"`
	Shown uint64 `json:",omitempty"`
}

// A partRef names a part and says where its bytes are.
type partRef[R any] struct {
	Entry
	Ref R
}

// A commit is what one checkpoint publishes. As JSON it is the sink's intent.
type commit[R any] struct {
	Parts []partRef[R]
	// Begun and Ended are those of the history once the checkpoint is saved.
	Begun uint64
	Ended uint64 `json:",omitempty"`
	// deferred says that one run prepares the parts, and a later one publishes them.
	deferred bool
	// success, if set, has Publish write this Success file, and nothing else.
	success []byte
}
