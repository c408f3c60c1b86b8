package fs

import (
	"context"
	"time"

	"github.com/streamer/streamer/internal/filesource"
)

// A Control reaches a running source, for its receipts or to have files read again.
// The zero value is ready to be put in an Input.
type Control struct{ source filesource.Control }

// ErrNotRunning reports that a Control's source has not started, or has ended.
var ErrNotRunning = filesource.ErrNotRunning

// A Receipt says what has become of an input file.
type Receipt struct {
	// Path is absolute, or a URL.
	Path string `json:"path"`
	// Status is waiting, reading, done, failed or skipped.
	Status string `json:"status"`
	// Size is that of the stored file, and Bytes counts the decoded bytes consumed.
	Size  int64 `json:"size"`
	Bytes int64 `json:"bytes"`
	// Records counts those read, the Rejected ones too.
	Records  int64 `json:"records"`
	Rejected int64 `json:"rejected"`
	// Committed is the time of the last checkpoint that read from the file.
	Committed time.Time `json:"committed,omitzero"`
	// Cause is why the file failed.
	Cause string `json:"cause,omitempty"`
	// Gone says that the file is no longer at Path. MovedTo is where After put it.
	Gone    bool   `json:"gone,omitempty"`
	MovedTo string `json:"moved_to,omitempty"`
}

// A Selection chooses receipts. The zero value chooses all.
type Selection struct {
	// Glob matches a file's whole path, or its end from a slash on, or a folder above it.
	Glob string
	// Since and Until, unless zero, choose the files committed in [Since, Until).
	Since, Until time.Time
	// Failed chooses only the files that failed.
	Failed bool
}

// Receipts visits the committed receipts in path order, and among them the files
// that wait to be read.
func (c *Control) Receipts(ctx context.Context, visit func(Receipt) error) error {
	return c.source.Receipts(ctx, func(r filesource.Receipt) error { return visit(Receipt(r)) })
}

// Redo has a watching source read the chosen files again, and returns how many
// they are once that is committed. It waits for the files being read.
func (c *Control) Redo(ctx context.Context, selection Selection) (int, error) {
	return c.source.Redo(ctx, filesource.Selection(selection))
}

func (c *Control) inner() *filesource.Control {
	if c == nil {
		return nil
	}
	return &c.source
}
