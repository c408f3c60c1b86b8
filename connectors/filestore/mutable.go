package filestore

// Mutable is what streamer needs of a store whose files are written in place.
type Mutable interface {
	// Activity returns what is known of a file's writers. The zero Activity is a valid
	// answer. It first fills content, which may be nil, from the file's start. It fails
	// with ErrChanged if the file is no longer as info describes it.
	Activity(info Info, content []byte) (Activity, error)
	// Rename gives a file another path without copying it, so that a writer that
	// holds the file goes on writing to it. It fails with fs.ErrExist if the path is
	// taken, and with errors.ErrUnsupported if the file would have to be copied.
	Rename(info Info, to string) error
	// Sync makes the removals from a folder durable.
	Sync(folder string) error

	// Follow asks the store's Notifier to report changes to a folder's entries.
	Follow(folder string) error
	// FollowLink asks it to report changes to a link's target as changes to the link.
	FollowLink(link Info) error
	// LostWrites returns the paths of the files that have been written to after Remove
	// deleted them. It returns each once.
	LostWrites() []string
}

// Activity is what a store knows of the programs that write a file.
type Activity struct {
	Writer Writer
	// Certain says that Writer covers every process, as a lease does. Otherwise it
	// comes from change events, and misses a writer that has been silent since they began.
	Certain bool
	// Created says that change events cover the file's whole life.
	Created bool
	// Held says that a lease has shown the file to be open, though events did not show it being opened.
	Held bool
	// InUse says that the file was opened, for reading or writing, and not yet closed.
	InUse bool
	// Renamed says that the file got its name by a rename, and was not written since.
	// RenamedFrom is its earlier path, or empty if it came from a folder that is not followed.
	Renamed     bool
	RenamedFrom string
	// Sessions counts how often a writer was seen to start writing after a close.
	// The first writer counts too.
	Sessions int
}

// Writer says whether a file is open for writing.
type Writer uint8

// Where nothing can be observed, the writer is unknown.
const (
	WriterUnknown Writer = iota
	WriterOpen
	WriterClosed
)
