package steps

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/stored"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
)

const (
	// stateVersion is the format of a journal's pages and of every step's entries. Format 2
	// only adds kinds of entry.
	stateVersion = 2
	pagePrefix   = "page "
	pageSize     = 256 << 10
	// journalSlack is how far a journal may grow beyond twice the size of its snapshot.
	journalSlack = 64 << 10
)

// A journal is a step's saved state: a snapshot of the whole state, followed by entries
// for what changed at each later barrier. When the changes outgrow the snapshot, a new
// snapshot replaces everything. So the average cost of a checkpoint is proportional to
// what changed.
//
// Entries are grouped into numbered pages, because a store is slow with millions of keys.
// A page starts with two bytes: stateVersion, and 1 if the page belongs to the snapshot or
// else 0.
type journal struct {
	stage       *flow.Stage
	first, next uint64 // the numbers of the first page and the next one to write
	// wholeBytes is the size of the snapshot, and bytes that of all pages.
	wholeBytes, bytes int
	// liveBytes is about the size that a snapshot would have now, if the step can tell. A state
	// that only grows then needs none.
	liveBytes int

	page  []byte // the page that is being written
	whole bool   // that page belongs to a snapshot
}

// newJournal returns a stage's journal. Before any input is read, it calls read for each
// saved entry, and then loaded. The reader's memory is valid only during the call.
func newJournal(stage *flow.Stage, read func(*varint.Reader), loaded func() error) *journal {
	j := &journal{stage: stage}
	// OnOpen would be too early, because the stage's state may still be cleared there.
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
	if err := stored.CheckVersion(r.Uint(), stateVersion); err != nil {
		return err
	}
	number, err := strconv.ParseUint(name, 16, 64)
	if j.bytes == 0 {
		j.first, j.next = number, number
	}
	j.whole = r.Uint() == 1
	for len(r.Rest) > 0 {
		read(&r)
	}
	if err != nil || r.Damaged || number != j.next {
		return checkpoint.ErrDamaged
	}
	j.count(page)
	return nil
}

// count accounts for a page that was written or loaded.
func (j *journal) count(page []byte) {
	j.next++
	j.bytes += len(page)
	if j.whole {
		j.wholeBytes += len(page)
	}
}

func pageKey(number uint64) string { return fmt.Sprintf("%s%016x", pagePrefix, number) }

// save is called at a barrier. It calls write, which must add entries for the whole state
// if its argument is true, and otherwise for what has changed. The caller can force a
// snapshot with whole. save does nothing if the pipeline keeps no state.
func (j *journal) save(whole bool, write func(whole bool)) {
	if !j.stage.Pipeline().Durable() {
		return
	}
	j.whole = whole || j.bytes > 2*max(j.wholeBytes, j.liveBytes)+journalSlack
	if j.whole {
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
	j.page = appendEntry(j.page)
	if len(j.page) >= pageSize {
		j.closePage()
	}
}

// addEach adds n entries. It encodes many on all workers' cores, so appendEntry must allow that.
func (j *journal) addEach(n int, appendEntry func(dst []byte, i int) []byte) {
	const worthACore = 8192
	cores := min(j.stage.Pipeline().Options().Workers, n/worthACore)
	if cores < 2 {
		for i := range n {
			j.add(func(dst []byte) []byte { return appendEntry(dst, i) })
		}
		return
	}
	j.closePage()
	pages := make([][][]byte, cores)
	var all sync.WaitGroup
	for core := range cores {
		all.Go(func() {
			for i, end := n*core/cores, n*(core+1)/cores; i < end; {
				page := append(make([]byte, 0, pageSize+pageSize/64), stateVersion, bit(j.whole))
				for ; i < end && len(page) < pageSize; i++ {
					page = appendEntry(page, i)
				}
				pages[core] = append(pages[core], page)
			}
		})
	}
	all.Wait()
	for _, page := range slices.Concat(pages...) {
		j.stage.Put(pageKey(j.next), page)
		j.count(page)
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
