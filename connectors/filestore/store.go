// Package filestore is the contract between streamer and a place that holds files,
// such as a directory or an S3 bucket.
package filestore

import (
	"context"
	"errors"
	"io"
	"time"
)

// A Store is a place that holds files. Its paths are canonical: absolute,
// separated by slashes, and with their scheme, as in s3://bucket/key. Its methods
// may be called concurrently.
//
// A method makes one try. Its error wraps fs.ErrNotExist, ErrChanged, ErrUnavailable
// or ErrInaccessible where one of those applies. Any other error is permanent.
type Store interface {
	// Resolve returns the canonical form of a path or glob as a user wrote it,
	// with no slash at its end, and whether the path belongs to this store.
	Resolve(path string) (canonical string, ok bool)
	Traits() Traits
	// Stat describes a file. A store without real folders reports fs.ErrNotExist for a folder.
	Stat(ctx context.Context, path string) (Info, error)
	// List visits the files in and below a folder, one at a time, in any order.
	// A folder that does not exist, or a prefix with no key, is fs.ErrNotExist.
	List(ctx context.Context, options ListOptions, visit func(Info) error) error
	// Open returns the content of the file that info describes. If another file has
	// taken its place, Open or ReadAt fails with ErrChanged. ctx covers the reads.
	Open(ctx context.Context, info Info) (Content, error)
	// Remove deletes a file. It fails with ErrChanged if the file is no longer as
	// info describes it.
	Remove(ctx context.Context, info Info) error
	// Move is like Remove, but keeps the file at another path. It fails with
	// fs.ErrExist if that path is taken.
	Move(ctx context.Context, info Info, to string) error
}

var (
	// ErrChanged reports that a file is no longer the one that was listed.
	ErrChanged = errors.New("the file changed while it was being read")
	// ErrUnavailable marks a temporary failure. Streamer repeats the call.
	ErrUnavailable = errors.New("temporarily unavailable")
	// ErrInaccessible reports that one file cannot be read now, but may be readable
	// later without having changed: it is archived, or access to it is denied.
	// Streamer reports the file, goes on with the others, and comes back to it.
	ErrInaccessible = errors.New("the file cannot be read for now")
)

// Content is an open file. In a remote store each ReadAt is one request. A ReadAt
// that breaks off may return some bytes with ErrUnavailable.
type Content interface {
	io.ReaderAt
	io.Closer
}

// Traits declare how a store is best read, and what else it can do.
type Traits struct {
	// Ahead is how many small files to fetch at once. It is 0 for a local store.
	Ahead int
	// Range is how many bytes of a large file to ask for in one request. A store
	// with a Streamer may leave it 0, to have each file read in order by that alone.
	Range int
	// Poll is the default time between listings, while they are short.
	Poll time.Duration

	// Mutable is set if files are written in place, so that a reader can meet them unfinished.
	Mutable Mutable
	// Notifier is set if the store can report changes between listings.
	Notifier Notifier
	// Streamer is set if a remote store can deliver the rest of a file in one request.
	Streamer Streamer
}

// ListOptions says which files are wanted. A store may list more.
type ListOptions struct {
	Folder string
	// Prefix is how the wanted paths start, after Folder and its slash.
	Prefix string
	// Enter, if set, reports whether a folder below Folder is wanted.
	Enter func(folder string) bool
	// After, if set, is the last path that an earlier try at this listing visited.
	// A store that lists in a fixed order may go on from there.
	After string
}

// Info describes a file.
type Info struct {
	Path     string
	Size     int64
	Modified time.Time
	// Tag, if set, tells this version of the file from others, as an ETag does.
	Tag string
	// Err is why a listed file or folder cannot be examined.
	Err error

	// The other fields are for mutable stores.

	// Target is where the content is, if Path is a symbolic link.
	Target string
	// Changed is when the file or its name last changed, and Born is when the file
	// was created. Both are in Unix nanoseconds, or 0 if the store does not know.
	Changed, Born int64
	// ID stays with a file when it is renamed. It is 0 if the store has no such thing.
	ID uint64
	// Device tells mounted file systems apart.
	Device uint32
	Kind   Kind
	// Unique says that no later file can have the same ID.
	Unique bool
	// Linked says that Path, or a folder on the way to it, is a symbolic link.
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

// A Streamer delivers the rest of a file in one request.
type Streamer interface {
	// Stream is Open for a single reader. Its reads share a request for as long as
	// each begins where the last one ended. Close ends only the current request.
	Stream(ctx context.Context, info Info) (Content, error)
}

// A Notifier reports changes between listings. Its reports only make files be read
// sooner, so it may miss some.
type Notifier interface {
	// Notify calls changed with each file or folder that may have changed, or
	// with "" if anything may have, until ctx ends. changed does not block.
	Notify(ctx context.Context, changed func(path string)) error
}
