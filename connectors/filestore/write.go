package filestore

import (
	"context"
	"errors"
	"io"
	"io/fs"
)

// A WritableStore is a store that can also be an output: see fs.Output.Store.
type WritableStore interface {
	Store
	// WriteTraits declares how the store is written. It does no I/O.
	WriteTraits() WriteTraits
}

// WriteTraits hold the operations by which a store is written. Exactly one of Objects
// and FileSystem is set. From these few operations streamer builds everything else:
// naming and rolling parts, showing each exactly once, and recovering from a crash.
//
// Each operation makes one try, and may be called concurrently. If its failure may
// pass, it wraps ErrUnavailable and is repeated. It does no harm if the failed try
// took effect after all. Paths are canonical, as Resolve returns them.
type WriteTraits struct {
	// Objects is set by a store that shows a file by a conditional write, as S3,
	// Google Cloud Storage and Azure Blob Storage do.
	Objects Objects
	// Uploads may be set beside Objects. A large file is then sent in chunks while
	// it is still being produced, and not in one request when it is committed.
	Uploads Uploads

	// FileSystem is set by a store that shows a file by an atomic rename, as a
	// directory, HDFS and SFTP do.
	FileSystem FileSystem
	// Disk may be set beside FileSystem. Files then grow in place. Without it they
	// are collected in the pipeline's state, and written when they are complete.
	Disk Disk
	// RacyRename says that FileSystem.Rename checks its target in a step of its own, so
	// two writers may both take one name. Parts have unique names, and do not mind. A
	// table's versions do, so such a store cannot hold a table.
	RacyRename bool
}

// Objects writes whole files under keys, with no real folders.
type Objects interface {
	// Put writes an object in one step, and makes it durable. If the condition in
	// options does not hold, it changes nothing and fails with ErrChanged, or with
	// fs.ErrNotExist if the object to be replaced is gone.
	Put(ctx context.Context, path string, body Body, options PutOptions) error
	// Head describes an object, or fails with fs.ErrNotExist.
	Head(ctx context.Context, path string) (Object, error)
	// Delete removes an object. A missing one is no error. Unless tag is empty, a
	// store that can should spare an object with another tag, and fail with ErrChanged.
	Delete(ctx context.Context, path, tag string) error
}

// A Body is the content of a request.
type Body struct {
	Size int64
	// Open returns a reader from the start. It may be called again, as after a
	// redirect. A reader may be closed while it is being read.
	Open func() io.ReadCloser
}

// PutOptions go with the write of an object.
type PutOptions struct {
	// Replaces is the write's condition. If it is empty, no object may be at the
	// path. Otherwise it is the Tag of the one that must be there, or AnyTag.
	Replaces string
	// Metadata is stored with the object. Names are lower-case letters and hyphens,
	// and values are short and ASCII.
	Metadata map[string]string
}

// AnyTag makes a write unconditional when it is given as PutOptions.Replaces.
const AnyTag = "*"

// An Object is what Head reports.
type Object struct {
	// Tag is the same as Info.Tag. It changes at least when the content does.
	Tag      string
	Metadata map[string]string
}

// Uploads writes an object in numbered chunks, which stay invisible until the
// upload is completed. Every chunk but the last has at least 8 MiB, and there are at
// most 10,000. A store may drop an upload at any time, and then reports ErrUploadLost.
type Uploads interface {
	// BeginUpload returns the id of a new upload. CompleteUpload gets the same
	// metadata, so a store uses it in whichever step it has to.
	BeginUpload(ctx context.Context, path string, metadata map[string]string) (id string, err error)
	// UploadChunk sends the chunk with an index, counted from 0. Chunks may be sent
	// in any order, and more than once.
	UploadChunk(ctx context.Context, upload Upload, index int, body Body) (receipt string, err error)
	// CompleteUpload is Objects.Put of the chunks whose receipts are given, in order.
	// It may be called by another process than the one that sent them.
	CompleteUpload(ctx context.Context, upload Upload, receipts []string, options PutOptions) error
	// AbortUpload frees an upload. A missing one is no error.
	AbortUpload(ctx context.Context, upload Upload) error
	// ListUploads returns the unfinished uploads of one path, or of all paths below
	// a prefix that ends in a slash. It may return more. A store that frees
	// unfinished uploads by itself may return none.
	ListUploads(ctx context.Context, prefix string) ([]Upload, error)
}

// An Upload is an object that is being written in chunks.
type Upload struct{ Path, ID string }

// ErrUploadLost reports that an upload can no longer be completed. It is made again.
var ErrUploadLost = errors.New("the server dropped the upload")

// A FileSystem has real folders and an atomic rename. Except for MkdirAll, no
// operation makes a missing folder: it fails with fs.ErrNotExist, which is how a
// run notices that its output has been taken away.
type FileSystem interface {
	// ReadDir returns the files and folders right below a folder, hidden ones included.
	ReadDir(ctx context.Context, folder string) ([]fs.DirEntry, error)
	// Mkdir makes a folder, or fails with fs.ErrExist.
	Mkdir(ctx context.Context, folder string) error
	// MkdirAll makes a folder and its parents where they are missing, durably.
	MkdirAll(ctx context.Context, folder string) error
	// Create makes a file, or fails with fs.ErrExist. Its content is durable once
	// Close has returned nil. ctx covers the writes.
	Create(ctx context.Context, path string) (io.WriteCloser, error)
	// Rename moves a file or a folder in one step. It fails with fs.ErrNotExist if
	// from is missing, and otherwise with fs.ErrExist if anything is at to.
	Rename(ctx context.Context, from, to string) error
	// Delete removes a file or an empty folder, or fails with fs.ErrNotExist.
	Delete(ctx context.Context, path string) error
	// DeleteAll removes a file, or a folder with all that it holds. A missing one is no error.
	DeleteAll(ctx context.Context, path string) error
	// SyncFolder makes the changes to a folder's names durable. It has nothing to do
	// in a store whose changes are durable at once.
	SyncFolder(ctx context.Context, folder string) error
}

// A Disk is a FileSystem that is mounted on this machine. Its operations are never repeated.
type Disk interface {
	// CreateFile makes a file that must not exist.
	CreateFile(path string) (GrowingFile, error)
	// AppendFile opens a file that must exist, and that may already be open.
	AppendFile(path string) (GrowingFile, error)
	// OpenFile opens a file for reading. Reads see what is appended later.
	OpenFile(path string) (io.ReadCloser, error)

	// RealPath resolves the symbolic links in as much of a path as exists.
	RealPath(path string) (string, error)
	// CheckWritable returns why files could not be made in a folder, which need not exist yet.
	CheckWritable(folder string) error
	// Pinned reports whether a path must not be replaced by a rename, because it is
	// a mount point or the current directory.
	Pinned(path string) bool
	// LockFolder makes a private folder if there is none, and keeps other processes
	// from locking it until unlock is called or this one ends. It fails with ErrLocked.
	LockFolder(folder string) (unlock func(), err error)
	// CopyMode gives to the permissions of from.
	CopyMode(from, to string) error
	// Replace puts from in the place of to in one step. A replaced folder ends up at
	// from. It fails with errors.ErrUnsupported where that mount cannot swap folders.
	Replace(from, to string) error
}

// ErrLocked reports that another process has locked a folder.
var ErrLocked = errors.New("locked by another process")

// A GrowingFile is open for appending.
type GrowingFile interface {
	io.WriteCloser
	// StartSync begins to write to the device, so that a later Sync is short.
	StartSync()
	// Sync makes the content durable. It is not tried again after a failure, which
	// may have dropped data.
	Sync() error
}
