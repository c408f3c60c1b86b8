package parquet

import (
	"errors"
	"io"
	"maps"
	"sync"

	pq "github.com/parquet-go/parquet-go"
)

// smallDictionary is the most entries that are converted ahead of their use.
const smallDictionary = 4096

// A group is a row group, cut into sections of step rows after the first skip.
type group struct {
	rows, skip, step int64
	cursors          []*cursor // by leaf; nil for one that is never read
	// finished has the sections whose batches have ended, which ask for nothing more.
	finished sync.Map
}

func (g *group) start(section int) int64 { return g.skip + int64(section)*g.step }
func (g *group) size(section int) int64  { return min(g.step, g.rows-g.start(section)) }

// A cursor reads a column chunk from front to back, a page at a time, for
// sections that ask in any order.
type cursor struct {
	group *group
	chunk pq.ColumnChunk
	leaf  *node

	mu         sync.Mutex
	pages      pq.Pages
	dictionary array
	rest       run // of the current page
	next       int
	waiting    map[int][]run // of sections that were overtaken
	err        error
}

var (
	errTooFew = errors.New("it has fewer values than rows")
	errBroken = errors.New("a page cannot be decoded")
)

// take returns the values of a section, once.
func (c *cursor) take(section int) ([]run, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && c.next <= section {
		c.err = errBroken // stays if the library panics
		c.err = c.advance()
		maps.DeleteFunc(c.waiting, func(section int, _ []run) bool {
			_, finished := c.group.finished.Load(section)
			return finished
		})
	}
	runs, ok := c.waiting[section]
	if !ok {
		return nil, c.err
	}
	delete(c.waiting, section)
	return runs, nil
}

func (c *cursor) advance() error {
	if c.pages == nil {
		c.pages, c.waiting = c.chunk.Pages(), map[int][]run{}
		for left := c.group.skip; left > 0; left -= c.group.step {
			if _, err := c.readRows(int(min(left, c.group.step))); err != nil {
				return err
			}
		}
	}
	runs, err := c.readRows(int(c.group.size(c.next)))
	if err != nil {
		return err
	}
	c.waiting[c.next] = runs
	if c.next++; c.group.size(c.next) <= 0 {
		return c.pages.Close() // it holds on to its last page
	}
	return nil
}

// readRows returns runs that each hold a reference to their page. A page that
// is never released is left to the collector.
func (c *cursor) readRows(rows int) (runs []run, err error) {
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
		runs, rows = append(runs, c.rest.cut(values, byte(c.leaf.definition))), rows-begun
		if c.rest.count > 0 {
			pq.Retain(c.rest.page)
		}
	}
	if rows > 0 {
		return nil, errTooFew
	}
	return runs, nil
}

func (c *cursor) readPage() error {
	page, err := c.pages.ReadPage()
	if err != nil {
		return err
	}
	whole := run{page: page, count: int(page.NumValues()), definitions: page.DefinitionLevels(), repetitions: page.RepetitionLevels()}
	whole.to = whole.count - int(page.NumNulls())
	if data := page.Data(); page.Dictionary() == nil {
		whole.values = c.leaf.decode(data)
	} else {
		if c.dictionary.gather == nil {
			if c.dictionary = c.leaf.decode(page.Dictionary().Page().Data()); c.dictionary.length <= smallDictionary {
				c.dictionary = c.dictionary.converted()
			}
		}
		whole.values = c.dictionary.lookUp(data.Uint32())
	}
	if whole.values.length < whole.to {
		return errTooFew
	}
	c.rest = whole
	return nil
}
