package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/checkpoint"
)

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

// Waiting is the status on the receipt of a file that is queued or unfinished.
const Waiting = "waiting"

var statusNames = [...]string{Reading: "reading", Partial: Waiting, Done: "done", Failed: "failed", Skipped: "skipped"}

// Receipt is what users are shown of an entry.
func (e *Entry) Receipt() Receipt {
	r := Receipt{
		Path: e.Path(), Status: statusNames[e.Status], Size: e.Size, Bytes: e.Fingerprint.Size, Records: e.Records,
		Rejected: e.Rejected, Cause: e.Cause, Gone: e.Gone != 0, MovedTo: e.MovedTo,
	}
	if e.Committed != 0 {
		r.Committed = time.UnixMilli(e.Committed).UTC()
	}
	if e.Status == Reading && e.Records == 0 {
		r.Status = Waiting
	}
	return r
}

// Scan visits the entries that are saved in a table, in key order.
func Scan(ctx context.Context, store checkpoint.Store, table string, visit func(*Entry) error) error {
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

// Failures counts the files that have failed and are still there, and returns the receipts
// of the first few by path.
func (l *Ledger) Failures(limit int) (count int, first []Receipt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var slots []*slot
	for s := range l.failed {
		at, _ := slices.BinarySearchFunc(slots, s.key(), func(s *slot, key string) int { return strings.Compare(s.key(), key) })
		slots = slices.Insert(slots, at, s)[:min(len(slots)+1, limit)]
	}
	for _, s := range slots {
		e := l.decode(s)
		first = append(first, e.Receipt())
	}
	return len(l.failed), first
}
