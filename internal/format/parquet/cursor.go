package parquet

import (
	"errors"
	"io"
	"maps"
	"sync"

	"github.com/streamer/streamer/internal/query/record"
)

// A rowGroup is a Parquet row group. After its first skip rows, it is divided into
// sections of step rows each.
type rowGroup struct {
	rows, skip, step int64
	bytes            int       // about how much memory the values of a section take
	excluded         bool      // no row passes the filter, so none is read
	cursors          []*cursor // by leaf; nil for one that is never read
	// finished holds the numbers of the sections whose batches have ended. Cursors can drop
	// the values that those did not take.
	finished sync.Map
}

func (g *rowGroup) start(section int) int64 { return g.skip + int64(section)*g.step }
func (g *rowGroup) size(section int) int64  { return min(g.step, g.rows-g.start(section)) }

// A cursor reads a column chunk sequentially, a page at a time. Sections may ask for their
// values in any order, so it keeps those of the sections that it has passed.
type cursor struct {
	rowGroup  *rowGroup
	described *chunkInfo
	leaf      *node

	mu         sync.Mutex
	pages      pageReader
	dictionary *record.Vector       // with a null as its last entry
	entries    *record.Vector       // the same without that null
	longest    int                  // the size of the longest entry of a dictionary of text
	page       *page                // the current one, or nil
	next       int                  // the next section to read
	waiting    map[int]*leafSection // by section: values that were read but not taken yet
	err        error
}

func newCursor(content io.ReaderAt, g *rowGroup, described *chunkInfo, leaf *node) *cursor {
	start := described.DataPageOffset
	if offset := described.DictionaryPageOffset; offset > 0 && (offset < start || start == 0) {
		start = offset
	}
	pages := pageReader{content: content, codec: described.Codec, leaf: leaf, offset: start, end: start + described.TotalCompressedSize}
	return &cursor{rowGroup: g, described: described, leaf: leaf, pages: pages}
}

var (
	errTooFew = errors.New("it has fewer values than rows")
	errBroken = errors.New("a page cannot be decoded")
)

// take returns the values of a section. It may be called once for each section.
func (c *cursor) take(section int) (*leafSection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && c.next <= section {
		c.err = errBroken // this remains if advance panics
		c.err = c.advance()
		maps.DeleteFunc(c.waiting, func(section int, _ *leafSection) bool {
			_, finished := c.rowGroup.finished.Load(section)
			return finished
		})
	}
	parts, ok := c.waiting[section]
	if !ok {
		return nil, c.err
	}
	delete(c.waiting, section)
	return parts, nil
}

// advance reads the next section's values into c.waiting.
func (c *cursor) advance() error {
	if c.waiting == nil {
		c.waiting = map[int]*leafSection{}
		for left := c.rowGroup.skip; left > 0; left -= c.rowGroup.step {
			skipped, err := c.readRows(int(min(left, c.rowGroup.step)))
			if err != nil {
				return err
			}
			skipped.release()
		}
	}
	rows, err := c.readRows(int(c.rowGroup.size(c.next)))
	if err != nil {
		return err
	}
	c.waiting[c.next] = rows
	c.next++
	return nil
}

// readRows returns the next rows.
func (c *cursor) readRows(rows int) (*leafSection, error) {
	s := leafSections.Get().(*leafSection)
	// A row with repeated values may go on in the next page.
	for rows > 0 || c.page == nil && c.leaf.repetition > 0 {
		if err := c.needPage(); err == io.EOF { //nolint:errorlint // a wrapped EOF is a page that is cut short
			break
		} else if err != nil {
			return nil, err
		}
		levels, begun := c.page.measure(rows)
		s.leaf, s.dictionary, s.entries, rows = c.leaf, c.dictionary, c.entries, rows-begun
		s.take(c.page, levels)
		if c.page.left == 0 {
			c.page.buffer.release()
			c.page = nil
		}
	}
	if rows > 0 {
		return nil, errTooFew
	}
	return s, nil
}

// needPage reads pages until there is a current one with values or nulls.
func (c *cursor) needPage() error {
	for c.page == nil {
		p, err := c.pages.next()
		switch {
		case err != nil:
			return err
		case p.isDictionary && (c.dictionary != nil || p.left > p.values.length):
			return errBroken
		case p.isDictionary: // its buffer is never released, because steps may keep a dictionary
			c.dictionary = c.leaf.vector(new(record.Arena), p.values, p.left, 1)
			c.entries = c.dictionary.Head(p.left)
			c.dictionary.Share()
			c.entries.Share()
			for i := 0; i < p.left && c.hasTextDictionary(); i++ {
				c.longest = max(c.longest, c.entrySize(uint32(i)))
			}
		case p.left > 0:
			c.page = p
		}
	}
	return nil
}

func (c *cursor) entrySize(code uint32) int { return len(c.dictionary.At(int(code)).Text()) }
