package flow

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A Batch is the unit that moves through a pipeline.
//
// A step may use a batch and its slices only until it returns, and must not
// change the one it is given: other branches may read it next.
type Batch[T any] struct {
	Items []T
	// Origins is empty, or says for each item where it came from.
	Origins []Origin
	// Rejects are the bad records found so far among this batch's input.
	Rejects []Reject
	// Barrier is set on the batch that marks a checkpoint.
	Barrier *Barrier

	ticket   uint64 // the batch's place in its stream
	deferred []func()
}

// Defer has f called when the steps that are fused after this one are done with
// the batch. A Step calls it on its out batch, to free memory that the items point to.
func (b *Batch[T]) Defer(f func()) { b.deferred = append(b.deferred, f) }

// Release calls the deferred functions. The pipeline releases the batches that it gives to steps,
// so this is only for code that has made a batch of its own.
func (b *Batch[T]) Release() {
	for _, f := range b.deferred {
		f()
	}
	b.deferred = nil
}

// Origin returns where item i came from, or the zero Origin if that is unknown.
func (b *Batch[T]) Origin(i int) Origin {
	if len(b.Origins) == 0 {
		return Origin{}
	}
	return b.Origins[i]
}

// Sequence returns the batch's place in its stream in this run, from 0. It lets
// a step that runs on all workers at once put their results back in order.
func (b *Batch[T]) Sequence() uint64 { return b.ticket }

// An Origin is the position of a record in its input.
type Origin struct {
	File *File
	// Line is the physical line on which the record starts, from 1.
	Line int64
	// Offset counts the decoded bytes before the record.
	Offset int64
}

// Before reports whether o comes before other in reading order.
func (o Origin) Before(other Origin) bool {
	if o.File != other.File {
		return o.File != nil && (other.File == nil || o.File.Order < other.File.Order)
	}
	return o.Offset < other.Offset || o.Offset == other.Offset && o.Line < other.Line
}

// A File is one reading of an input file, object or subject.
type File struct {
	// Path is the path or URL, as a user would write it.
	Path string
	// ID, if set, stays the same across runs and renames. A file that is read
	// again from its start gets a new one.
	ID string
	// Order comes from Pipeline.NextFileOrder: files are numbered as they are begun.
	Order uint64
	// Fields are the name=value folders between the input and the file.
	Fields []Field
	// Redone says that the file is read again on request.
	Redone bool
	// Modified is when it was last written, if that is known.
	Modified time.Time
	// Type is what its content shows it to be, after decompression: "parquet", "zip"
	// or "tar". It is "" for any other file, and until the source has looked.
	Type string
	// Log, if set, is the path of the log that it is, or is a rotation of.
	Log string

	rejected atomic.Int64
	failure  atomic.Pointer[error]
}

// A Field is a named text.
type Field struct{ Name, Value string }

// Rejected counts the file's bad records. It is exact while a barrier passes.
func (f *File) Rejected() int64 { return f.rejected.Load() }

// Failure returns the cause for which the whole file was rejected, or nil.
// A source stops reading such a file.
func (f *File) Failure() error {
	if cause := f.failure.Load(); cause != nil {
		return *cause
	}
	return nil
}

// A Barrier marks a checkpoint. It travels alone: everything emitted before it
// has reached the sinks, and the sources wait until it has reached them too.
// Steps may add items on its account, which come before it or in its own batch.
type Barrier struct {
	// CaughtUp says that every source has read all that its last scan found.
	// Only then may event time advance.
	CaughtUp bool
	// Last says that the pipeline stops after this checkpoint.
	Last bool
	// Drained says that it stops because the input has ended, not on request.
	Drained bool

	mu          sync.Mutex
	prepared    []prepared
	beforeSave  []hook
	afterCommit []hook
	tallies     []tally
}

type hook = func(context.Context) error

// BeforeSave has f called before this checkpoint is saved, while the pipeline goes on. It is for
// slow work that makes durable what the checkpoint refers to.
func (b *Barrier) BeforeSave(f func(context.Context) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.beforeSave = append(b.beforeSave, f)
}

// AfterCommit has f called once every sink has committed this checkpoint.
// A crash may come in between, so a later run must be able to do without the call.
func (b *Barrier) AfterCommit(f func(context.Context) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.afterCommit = append(b.afterCommit, f)
}
