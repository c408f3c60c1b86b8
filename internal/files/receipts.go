package files

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/streamer/streamer/checkpoint"
)

// table is where the ledger of a pipeline's first file source is kept.
const table = "stage/" + stageID

// ErrNotRunning reports that a Control's source has not started, or has ended.
var ErrNotRunning = errors.New("the file source is not running")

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

const waiting = "waiting"

var statusNames = [...]string{reading: "reading", holding: waiting, done: "done", failed: "failed", skipped: "skipped"}

func (e *entry) receipt() Receipt {
	r := Receipt{
		Path: e.path(), Status: statusNames[e.status], Size: e.size, Bytes: e.print.Size, Records: e.Records,
		Rejected: e.rejected, Cause: e.cause, Gone: e.gone != 0, MovedTo: e.movedTo,
	}
	if e.committed != 0 {
		r.Committed = time.UnixMilli(e.committed).UTC()
	}
	if e.status == reading && e.Records == 0 {
		r.Status = waiting
	}
	return r
}

// Receipts visits the receipts in a store, in path order.
func Receipts(ctx context.Context, store checkpoint.Store, visit func(Receipt) error) error {
	return scanEntries(ctx, store, table, func(e *entry) error { return visit(e.receipt()) })
}

func scanEntries(ctx context.Context, store checkpoint.Store, table string, visit func(*entry) error) error {
	return store.Scan(ctx, table, func(key string, value []byte) error {
		if strings.HasPrefix(key, "\x00") {
			return nil
		}
		e, _, err := decodeEntry(key, value)
		if err != nil {
			return fmt.Errorf("%w at %q", err, key)
		}
		return visit(&e)
	})
}
