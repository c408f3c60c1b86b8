package parquet

import (
	"errors"
	"io"
	"maps"
	"sync"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// smallDictionary is the size up to which a dictionary is converted to values at once. A
// larger one is converted entry by entry, on demand.
const smallDictionary = 4096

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
	chunk     pq.ColumnChunk
	described *format.ColumnMetaData
	leaf      *node

	mu         sync.Mutex
	pages      pq.Pages
	dictionary array
	longest    int                 // the size of the longest entry of a dictionary of text
	rest       pageSlice           // the unread part of the current page
	next       int                 // the next section to read
	waiting    map[int][]pageSlice // by section: values that were read but not taken yet
	err        error
}

var (
	errTooFew = errors.New("it has fewer values than rows")
	errBroken = errors.New("a page cannot be decoded")
)

// take returns the values of a section. It may be called once for each section.
func (c *cursor) take(section int) ([]pageSlice, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && c.next <= section {
		c.err = errBroken // this remains if advance panics
		c.err = c.advance()
		maps.DeleteFunc(c.waiting, func(section int, _ []pageSlice) bool {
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
		c.waiting = map[int][]pageSlice{}
		for left := c.rowGroup.skip; left > 0; left -= c.rowGroup.step {
			if _, err := c.readRows(int(min(left, c.rowGroup.step))); err != nil {
				return err
			}
		}
	}
	parts, err := c.readRows(int(c.rowGroup.size(c.next)))
	if err != nil {
		return err
	}
	c.waiting[c.next] = parts
	c.next++
	if c.rowGroup.size(c.next) <= 0 {
		return c.pages.Close() // this releases the last page
	}
	return nil
}

// readRows returns the values of the next rows. Each slice holds a reference to its page.
// A page that is never released is freed by the garbage collector.
func (c *cursor) readRows(rows int) (parts []pageSlice, err error) {
	// A row with repeated values may go on in the next page.
	for rows > 0 || c.rest.count == 0 && c.leaf.repetition > 0 {
		if c.rest.count == 0 {
			if err := c.readPage(); err == io.EOF { //nolint:errorlint // a wrapped EOF is a page that is cut short
				break
			} else if err != nil {
				return nil, err
			}
		}
		values, begun := c.rest.measure(rows)
		parts, rows = append(parts, c.rest.cut(values, byte(c.leaf.definition))), rows-begun
		if c.rest.count > 0 {
			pq.Retain(c.rest.page)
		}
	}
	if rows > 0 {
		return nil, errTooFew
	}
	return parts, nil
}

func (c *cursor) readPage() error {
	if c.pages == nil {
		c.pages = c.chunk.Pages()
	}
	page, err := c.pages.ReadPage()
	if err != nil {
		return err
	}
	whole := pageSlice{page: page, count: int(page.NumValues()), definitions: page.DefinitionLevels(), repetitions: page.RepetitionLevels()}
	whole.to = whole.count - int(page.NumNulls())
	if data := page.Data(); page.Dictionary() == nil {
		whole.values = c.leaf.decode(data)
	} else {
		if c.dictionary.gather == nil {
			c.setDictionary(page.Dictionary())
		}
		whole.values = c.dictionary.lookUp(data.Uint32())
	}
	if whole.values.length < whole.to {
		return errTooFew
	}
	c.rest = whole
	return nil
}

func (c *cursor) setDictionary(dictionary pq.Dictionary) {
	entries := dictionary.Page().Data()
	c.dictionary = c.leaf.decode(entries)
	if c.dictionary.length <= smallDictionary {
		c.dictionary = c.dictionary.converted()
	}
	if c.hasTextDictionary() {
		for i := range dictionary.Len() {
			c.longest = max(c.longest, entrySize(&entries, i))
		}
	}
}
