package steps

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/internal/state/spill"
)

// smallPage is the size up to which a page of written sessions takes more.
const smallPage = 16 << 10

// writtenSessions keeps written sessions in the archive, and finds those that a late record
// overlaps. In a page each key has its session's start as its prefix.
type writtenSessions struct {
	*sessionKeeper
	archive *state.Archive

	// newest is the number of the last page. tail is its data while it can take more.
	newest   int64
	tail     []byte
	tailSpan state.Span

	mu sync.Mutex
	// pages are those that late records have needed lately, and ofPane says which those of a pane need.
	pages  map[int64]*sessionPage
	ofPane map[int64][]int64
	// pageMemory is that of pages, and lastPane the pane that needed them last.
	pageMemory spill.Account
	lastPane   int64
}

type sessionPage struct {
	*trackedTable
	// byKey has the sessions that have not been taken out, by their key with the prefix 0.
	byKey         map[string][]uint32
	used, changed bool
	bytes         int
}

// A writtenSession is a session in a page, and how often it has been written.
type writtenSession struct {
	fragment
	times uint32
}

func newWrittenSessions(k *sessionKeeper) *writtenSessions {
	w := &writtenSessions{sessionKeeper: k, archive: state.NewArchive(k.stage), pages: map[int64]*sessionPage{}, ofPane: map[int64][]int64{}}
	w.pageMemory.Stage = k.stage
	k.stage.OnRecovered(func(context.Context) error {
		w.newest = w.archive.Last()
		return nil
	})
	return w
}

// overlapping calls visit for each written session of a key that overlaps a span, which must
// consist of records of one pane. If visit returns true, the session is taken out of its page.
func (w *writtenSessions) overlapping(key record.Value, span state.Span, visit func(writtenSession) bool) error {
	pane, times := w.sessions.Pane(span.Start)
	if pane != w.lastPane && w.pageMemory.Crowded() {
		if err := w.release(func(*sessionPage) bool { return true }); err != nil {
			return err
		}
	}
	w.lastPane = pane
	if _, known := w.ofPane[pane]; !known {
		w.ofPane[pane] = w.archive.Overlapping(w.sessions.Span(times.Start, times.End))
	}
	for _, number := range w.ofPane[pane] {
		page, err := w.page(number)
		if err != nil {
			return err
		}
		name := w.nameOf(key)
		ids := page.byKey[name]
		kept := slices.DeleteFunc(ids, func(id uint32) bool {
			f := fragment{w.spanOf(page.groupTable, id), page.groupTable, id}
			return f.Overlaps(span) && visit(writtenSession{f, page.timesWritten(id)})
		})
		if len(kept) < len(ids) {
			page.byKey[name], page.changed = kept, true
		}
	}
	return nil
}

// nameOf returns a text that is the same for equal keys.
func (w *writtenSessions) nameOf(key record.Value) string {
	w.arena.Reset()
	return keys.WithPrefix(&w.arena, 0, key).Clone().Text()
}

func (w *writtenSessions) page(number int64) (*sessionPage, error) {
	page := w.pages[number]
	if page == nil {
		table, err := w.readPage(w.archive, number)
		if err != nil {
			return nil, err
		}
		page = &sessionPage{trackedTable: table, byKey: map[string][]uint32{}}
		for id := range uint32(table.keys.Len()) {
			_, key := keys.CutPrefix(table.keys.Key(id))
			name := w.nameOf(key)
			page.byKey[name] = append(page.byKey[name], id)
		}
		const entryBytes = 96 // of byKey
		page.bytes = table.size() + table.keys.Len()*entryBytes
		w.pageMemory.Add(page.bytes)
		w.pages[number] = page
	}
	page.used = true
	return page, nil
}

// take takes the sessions that a fragment overlaps out of the archive.
func (w *writtenSessions) take(f fragment) (taken []writtenSession, err error) {
	if f.Start >= w.archive.End() {
		return nil, nil
	}
	_, key := keys.CutPrefix(f.table.keys.Key(f.id))
	err = w.overlapping(key, f.Span, func(s writtenSession) bool {
		taken = append(taken, s)
		return true
	})
	return taken, err
}

// rejectChanges rejects the rows that would change a written session. Any worker may call it.
func (w *writtenSessions) rejectChanges(space *workspace, block *record.Block, inputs []input) error {
	end, moment := w.archive.End(), inputs[len(inputs)-1:]
	if end == state.Never {
		return nil
	}
	columns, err := space.inputColumns(block, moment)
	if err != nil {
		return err
	}
	isLate := func(t record.Value) bool { return t.Micros()*1e3 < end }
	if !slices.ContainsFunc(columns[0].Gather(&space.Arena, block.Rows), isLate) {
		return nil
	}
	width := len(w.compiled.keys)
	columns, err = space.inputColumns(block, slices.Concat(inputs[:width], moment))
	if err != nil {
		return err
	}
	joined := keys.Join(&space.Arena, space.vectors(columns[:width], block.Rows), len(block.Rows))
	times := slices.Clone(columns[width].Gather(&space.Arena, block.Rows))
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := 0; i < len(times) && err == nil; i++ {
		if t := times[i].Micros() * 1e3; isLate(times[i]) {
			err = w.overlapping(joined.At(i), w.sessions.Span(t, t), func(s writtenSession) bool {
				times[i] = record.Badf("%v", w.sessions.Written(t, s.Span))
				return false
			})
		}
	}
	space.rejectBadRows(block, space.Boxed(times), moment[0].Name)
	return err
}

// begin is called at each barrier.
func (w *writtenSessions) begin() error {
	clear(w.ofPane)
	return w.release(func(page *sessionPage) bool { return !page.used || w.pageMemory.Crowded() })
}

// release saves the pages that have lost sessions, and frees those that are unwanted.
func (w *writtenSessions) release(unwanted func(*sessionPage) bool) error {
	for number, page := range w.pages {
		if page.changed {
			if err := w.rewrite(number, page); err != nil {
				return err
			}
		}
		if unwanted(page) {
			w.free(number)
		}
		page.used, page.changed = false, false
	}
	return nil
}

func (w *writtenSessions) free(number int64) {
	if page := w.pages[number]; page != nil {
		w.pageMemory.Add(-page.bytes)
		delete(w.pages, number)
	}
}

func (w *writtenSessions) rewrite(number int64, page *sessionPage) error {
	if number == w.newest {
		w.tail = nil
	}
	var ids []uint32
	for _, some := range page.byKey {
		ids = append(ids, some...)
	}
	slices.Sort(ids)
	// An empty page ends before any horizon.
	data, span := w.appendSessions(w.compiled.appendPageHeader(nil), noSpan, page.trackedTable, ids)
	return w.archive.Put(number, span, data)
}

// noSpan is the span that adds nothing to a union.
var noSpan = state.Span{Start: math.MaxInt64, End: state.Never}

func (w *writtenSessions) appendSessions(dst []byte, span state.Span, g *trackedTable, ids []uint32) ([]byte, state.Span) {
	for _, id := range ids {
		if s := w.spanOf(g.groupTable, id); s.End > w.sessions.Horizon() {
			dst, span = g.appendWritten(dst, id), span.Union(s)
		}
	}
	return dst, span
}

// add keeps sessions that are being written.
func (w *writtenSessions) add(g *trackedTable) error {
	if w.stage.Pipeline().Atomic() {
		return nil
	}
	if w.tail == nil || len(w.tail) > smallPage || !w.archive.Has(w.newest) {
		w.newest, w.tail, w.tailSpan = w.newest+1, w.compiled.appendPageHeader(nil), noSpan
	}
	w.free(w.newest)
	w.tail, w.tailSpan = w.appendSessions(w.tail, w.tailSpan, g, sequence(g.keys.Len()))
	return w.archive.Put(w.newest, w.tailSpan, w.tail)
}
