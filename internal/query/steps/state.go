package steps

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
)

const (
	// stateVersion is the format of a journal's pages and of every step's entries.
	stateVersion = 1
	pagePrefix   = "page "
	pageSize     = 256 << 10
	// journalSlack is how much a journal may grow beyond twice its whole state.
	journalSlack = 64 << 10
)

// A journal is a step's saved state: entries for all of it as it once was, then
// for what changed at each barrier since. Once the changes outweigh the rest it
// is written anew, so a checkpoint costs on average what has changed.
//
// Entries lie in numbered pages, because a store is slow with millions of keys.
// A page starts with the version, and with 1 if it is part of the whole state.
type journal struct {
	stage       *flow.Stage
	first, next uint64
	// wholeBytes are those of the whole state, and bytes those of all pages.
	wholeBytes, bytes int

	page  []byte
	whole bool
}

// newJournal has read called for each saved entry, and then loaded, before any
// input. The reader's memory is valid only during the call.
func newJournal(stage *flow.Stage, read func(*varint.Reader), loaded func() error) *journal {
	j := &journal{stage: stage}
	// Later than OnOpen, in which the stage's state may have been cleared.
	stage.OnRecovered(func(ctx context.Context) error {
		err := stage.Scan(ctx, func(key string, page []byte) error {
			if number, ok := strings.CutPrefix(key, pagePrefix); ok {
				return j.load(number, page, read)
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("the saved state of step %q: %w", stage.ID(), err)
		}
		return loaded()
	})
	return j
}

func (j *journal) load(name string, page []byte, read func(*varint.Reader)) error {
	r := varint.Reader{Rest: page}
	if version := r.Uint(); version > stateVersion {
		return fmt.Errorf("it has format %d, and this version of streamer reads up to %d: upgrade it", version, stateVersion)
	}
	number, err := strconv.ParseUint(name, 16, 64)
	if j.bytes == 0 {
		j.first, j.next = number, number
	}
	for j.whole = r.Uint() == 1; len(r.Rest) > 0; {
		read(&r)
	}
	if err != nil || r.Damaged || number != j.next {
		return checkpoint.ErrDamaged
	}
	j.count(page)
	return nil
}

func (j *journal) count(page []byte) {
	j.next++
	if j.bytes += len(page); j.whole {
		j.wholeBytes += len(page)
	}
}

func pageKey(number uint64) string { return fmt.Sprintf("%s%016x", pagePrefix, number) }

// save calls write, at a barrier of a durable pipeline, to add entries for what
// has changed, or for the whole state if either the caller or the journal wants that.
func (j *journal) save(whole bool, write func(whole bool)) {
	if !j.stage.Pipeline().Durable() {
		return
	}
	if j.whole = whole || j.bytes > 2*j.wholeBytes+journalSlack; j.whole {
		for ; j.first < j.next; j.first++ {
			j.stage.Delete(pageKey(j.first))
		}
		j.wholeBytes, j.bytes = 0, 0
	}
	write(j.whole)
	j.closePage()
}

// add adds one entry.
func (j *journal) add(appendEntry func(dst []byte) []byte) {
	if len(j.page) == 0 {
		j.page = append(j.page, stateVersion, bit(j.whole))
	}
	if j.page = appendEntry(j.page); len(j.page) >= pageSize {
		j.closePage()
	}
}

func (j *journal) closePage() {
	if len(j.page) > 0 {
		j.stage.Put(pageKey(j.next), bytes.Clone(j.page))
		j.count(j.page)
		j.page = record.Recycle(j.page)
	}
}

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}

// A holding is one part of a stage's memory, as it counts against the limit.
type holding struct {
	stage *flow.Stage
	bytes int
}

func (h *holding) set(bytes int) error {
	grown := bytes - h.bytes
	h.bytes = bytes
	return h.stage.Hold(int64(grown))
}
