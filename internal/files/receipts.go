package files

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/volume"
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

// A Selection chooses receipts. The zero value chooses all.
type Selection struct {
	// Glob matches a file's whole path, or its end from a slash on, or a folder above it.
	Glob string
	// Since and Until, unless zero, choose the files committed in [Since, Until).
	Since, Until time.Time
	// Failed chooses only the files that failed.
	Failed bool
}

func (s Selection) matcher() (func(*entry) bool, error) {
	glob := strings.TrimSuffix(s.Glob, "/")
	if !doublestar.ValidatePattern(glob) {
		return nil, fmt.Errorf("--files %q is not a valid glob", s.Glob)
	}
	absolute, _ := new(volume.Local).Resolve(glob)
	globs := []string{glob, glob + "/**", "**/" + glob, absolute, absolute + "/**"}
	names := func(path string) bool {
		return path != "" && slices.ContainsFunc(globs, func(glob string) bool {
			return len(glob) > 0 && glob != "/**" && (glob == path || doublestar.MatchUnvalidated(glob, path))
		})
	}
	return func(e *entry) bool {
		at := time.UnixMilli(e.committed)
		return (!s.Failed || e.status == failed) &&
			(s.Since.IsZero() || !at.Before(s.Since)) && (s.Until.IsZero() || at.Before(s.Until)) &&
			(s.Glob == "" || names(e.path()) || names(e.movedTo))
	}, nil
}

// Redo has the next run read the chosen files again, and returns how many they are.
// Files that have gone are left out, unless After moved them. No pipeline may be
// running on the store.
func Redo(ctx context.Context, store checkpoint.Store, selection Selection) (int, error) {
	l, err := loadLedger(ctx, store, table)
	if err != nil {
		return 0, err
	}
	count, err := l.redo(selection)
	if err != nil {
		return 0, err
	}
	return count, l.saveTo(ctx, store, table)
}

func (l *ledger) redo(selection Selection) (int, error) {
	chosen, err := selection.matcher()
	if err != nil {
		return 0, err
	}
	entries := l.collect("", nil, func(e *entry) bool { return (e.gone == 0 || e.movedTo != "") && chosen(e) })
	for _, e := range entries {
		e.rewind()
		e.flags = redoing
		l.put(e)
	}
	return len(entries), nil
}

// pendingRedos returns the keys of the entries that are to be read again.
func (l *ledger) pendingRedos() (keys []string) {
	for _, e := range l.collect("", func(s *slot) bool { return flags(s.value()[statusAt+1])&redoing != 0 }, nil) {
		keys = append(keys, e.key)
	}
	return keys
}

// planRedos queues the moved files that are to be read again. The others are found
// where they lie, like any unfinished file.
func (s *source) planRedos(ctx context.Context) {
	for _, key := range s.redos {
		e, _ := s.ledger.get(key)
		r := rootOf(s.roots, e.path())
		if e.movedTo == "" || r == nil {
			continue
		}
		info, err := r.stat(ctx, e.movedTo)
		info.Path = e.movedTo
		s.jobs = append(s.jobs, job{file: file{Info: info, root: r}, entry: &e, settled: true, err: err})
	}
	s.redos = nil
}

// A Control reaches a running source. The zero value is ready to be put in an Input.
type Control struct {
	running atomic.Pointer[attachment]
}

type attachment struct {
	*source
	ended chan struct{}
}

func (c *Control) attach(s *source) (detach func()) {
	if c == nil {
		return func() {}
	}
	a := &attachment{s, make(chan struct{})}
	c.running.Store(a)
	return func() { close(a.ended) }
}

// Receipts visits the committed receipts in path order, and among them the files
// that wait to be read.
func (c *Control) Receipts(ctx context.Context, visit func(Receipt) error) error {
	s := c.running.Load()
	if s == nil {
		return ErrNotRunning
	}
	sizes := map[string]int64{}
	s.mu.Lock()
	for path, w := range s.waits {
		sizes[path] = w.size
	}
	for i := range s.queued {
		if j := &s.queued[i]; j.err == nil && (j.entry == nil || !j.entry.retired()) {
			sizes[j.Path] = j.Size
		}
	}
	s.mu.Unlock()
	pending := slices.Sorted(maps.Keys(sizes))
	visitBefore := func(key string) error {
		for ; len(pending) > 0 && (key == "" || pending[0] <= key); pending = pending[1:] {
			if path := pending[0]; path != key {
				if err := visit(Receipt{Path: path, Status: waiting, Size: sizes[path]}); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err := scanEntries(ctx, s.stage.Pipeline().Store(), s.stage.Table(), func(e *entry) error {
		if err := visitBefore(e.key); err != nil {
			return err
		}
		receipt := e.receipt()
		if size, pending := sizes[e.key]; pending && size != e.size {
			receipt.Status, receipt.Size = waiting, size
		}
		return visit(receipt)
	})
	if err != nil {
		return err
	}
	return visitBefore("")
}

// Redo has a watching source read the chosen files again, and returns how many
// they are once that is on record. It waits for the files being read.
func (c *Control) Redo(ctx context.Context, selection Selection) (int, error) {
	s := c.running.Load()
	if s == nil {
		return 0, ErrNotRunning
	}
	var count int
	result := make(chan error, 1)
	request := func(ctx context.Context) {
		var err error
		if count, err = s.ledger.redo(selection); err == nil {
			s.redos, err = s.ledger.pendingRedos(), s.commit(ctx)
		}
		result <- err
	}
	select {
	case s.requests <- request:
		err := <-result
		return count, err
	case <-s.ended:
		return 0, ErrNotRunning
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}
