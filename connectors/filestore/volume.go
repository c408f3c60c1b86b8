// Package filestore is the small interface through which the file source reaches
// its files, and the implementation for the local file system.
package filestore

import (
	"context"
	"errors"
	"io"
	"time"
)

// A Volume is a place that holds files. Its paths are canonical: absolute,
// separated by slashes, and with their scheme, as in s3://bucket/key. Its methods
// may be called concurrently.
//
// Errors wrap fs.ErrNotExist, ErrChanged or ErrUnavailable where those apply.
// Any other error is permanent.
type Volume interface {
	// Resolve returns the canonical form of a path or glob as a user wrote it,
	// with no slash at its end, and whether it lies on this volume.
	Resolve(path string) (canonical string, ok bool)
	Traits() Traits
	// Stat describes a file. A volume without real folders reports fs.ErrNotExist for one.
	Stat(ctx context.Context, path string) (Info, error)
	// List visits the files in and below a folder, one at a time, in any order.
	// A folder that does not exist, or a prefix with no key, is fs.ErrNotExist.
	List(ctx context.Context, listing Listing, visit func(Info) error) error
	// Open returns the content of the file that info describes. If another has
	// taken its place, Open or ReadAt fails with ErrChanged. ctx covers the reads.
	Open(ctx context.Context, info Info) (Content, error)
	// Remove deletes a file, unless it is no longer as info describes it (ErrChanged).
	Remove(ctx context.Context, info Info) error
	// Move is Remove that keeps the file at another path, unless that is taken (fs.ErrExist).
	Move(ctx context.Context, info Info, to string) error
}

var (
	// ErrChanged reports that a file is no longer the one that was listed.
	ErrChanged = errors.New("the file changed while it was being read")
	// ErrUnavailable marks a failure that may pass. The source tries again.
	ErrUnavailable = errors.New("temporarily unavailable")
)

// Content is an open file. On a remote volume each ReadAt is one request.
type Content interface {
	io.ReaderAt
	io.Closer
}

// Traits say how a volume is best read.
type Traits struct {
	// Ahead is how many small files to fetch at once. It is 0 for a local volume.
	Ahead int
	// Range is how many bytes of a large file to ask for in one request.
	Range int
	// Poll is the default time between listings, while they are short.
	Poll time.Duration
}

// A Listing says which files are wanted. A volume may list more.
type Listing struct {
	Folder string
	// Prefix is how the wanted paths start, after Folder and its slash.
	Prefix string
	// Enter reports whether a folder below Folder is wanted.
	Enter func(folder string) bool
}

// Info describes a file.
type Info struct {
	Path     string
	Size     int64
	Modified time.Time
	// Tag, if set, is what tells this version of the file from others: an ETag.
	Tag string
	// Err is why a listed file or folder cannot be examined.
	Err error

	// The rest is for volumes whose files change in place.

	// Changed is when the file or its name last changed, in Unix nanoseconds.
	Changed int64
	// ID stays with a file when it is renamed. It is 0 if there is no such thing.
	ID uint64
	// Device tells mounted file systems apart.
	Device uint32
	Kind   Kind
	// Unique says that no later file can have the same ID.
	Unique bool
	// Linked says that the path leads through a symbolic link.
	Linked bool
}

// Kind is the sort of thing that a path names.
type Kind uint8

// A Stream is a pipe or a device.
const (
	File Kind = iota
	Folder
	Stream
)

// A Streamer is a remote volume that can deliver the rest of a file in one request.
type Streamer interface {
	// Stream is Open for a single reader. Its reads share a request for as long as
	// each begins where the last one ended. Close ends that request and no more.
	Stream(ctx context.Context, info Info) (Content, error)
}

// A Notifier is a volume that hints at changes between listings.
type Notifier interface {
	// Notify calls changed with each file or folder that may have changed, or
	// with "" if anything may have, until ctx ends. changed does not block.
	Notify(ctx context.Context, changed func(path string)) error
}

// A Mutable volume has files that are written in place, so that a reader can meet
// them unfinished.
type Mutable interface {
	// Idle reports whether a file is still as info describes it and, as far as
	// the system can tell, open for writing nowhere.
	Idle(info Info) bool
	// ReadIdle is Idle that also fills data from the file's start.
	ReadIdle(info Info, data []byte) bool
	// Follow asks for hints about a folder's entries.
	Follow(folder string) error
	// Sync makes the removals from a folder durable.
	Sync(folder string) error
}
