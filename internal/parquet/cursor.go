package parquet

import (
	"errors"
	"io"
	"slices"
	"sync"

	pq "github.com/parquet-go/parquet-go"
)

// A group is a row group, cut into sections of step rows after the first skip.
type group struct {
	rows, skip, step int64
	cursors          []*cursor // by leaf; nil for one that is not needed
}

func (g *group) start(section int) int64 { return g.skip + int64(section)*g.step }
func (g *group) size(section int) int64  { return min(g.step, g.rows-g.start(section)) }

// A cursor reads a column chunk from front to back, a page at a time, for
// sections that ask in any order. Its values point into pages, which are
// therefore left to the collector and never given back to the library.
type cursor struct {
	group    *group
	chunk    pq.ColumnChunk
	repeated bool

	mu      sync.Mutex
	pages   pq.Pages
	page    pq.ValueReader
	ahead   []pq.Value // read in search of a row's end
	next    int
	waiting map[int][]pq.Value // of sections that were overtaken
	err     error
}

var (
	errTooFew = errors.New("it has fewer values than rows")
	errBroken = errors.New("a page cannot be decoded")
)

// take returns the values of a section, once.
func (c *cursor) take(section int) ([]pq.Value, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && c.next <= section {
		c.err = errBroken // stays if the library panics
		c.err = c.advance()
	}
	values, ok := c.waiting[section]
	if !ok {
		return nil, c.err
	}
	delete(c.waiting, section)
	return values, nil
}

func (c *cursor) advance() error {
	if c.pages == nil {
		c.pages, c.waiting = c.chunk.Pages(), map[int][]pq.Value{}
		for left := c.group.skip; left > 0; left -= c.group.step {
			if _, err := c.readRows(int(min(left, c.group.step))); err != nil {
				return err
			}
		}
	}
	values, err := c.readRows(int(c.group.size(c.next)))
	if err == nil {
		c.waiting[c.next] = values
		c.next++
	}
	return err
}

func (c *cursor) readRows(rows int) ([]pq.Value, error) {
	if !c.repeated {
		values, err := c.appendValues(nil, rows)
		if err == nil && len(values) < rows {
			err = errTooFew
		}
		return values, err
	}
	values, begun := c.ahead, 0
	for i := 0; ; i++ {
		if i == len(values) {
			var err error
			if values, err = c.appendValues(values, rows+1); err != nil {
				return nil, err
			}
		}
		if i == len(values) && begun < rows {
			return nil, errTooFew
		}
		if i == len(values) || values[i].RepetitionLevel() == 0 {
			if begun++; begun > rows {
				c.ahead = slices.Clone(values[i:])
				return values[:i], nil
			}
		}
	}
}

// appendValues appends n values, or all that are left.
func (c *cursor) appendValues(values []pq.Value, n int) ([]pq.Value, error) {
	end := len(values) + n
	for values = slices.Grow(values, n); len(values) < end; {
		if c.page == nil {
			page, err := c.pages.ReadPage()
			if err == io.EOF { //nolint:errorlint // a wrapped EOF is a page that is cut short
				break
			}
			if err != nil {
				return nil, err
			}
			c.page = page.Values()
		}
		read, err := c.page.ReadValues(values[len(values):end])
		switch values = values[:len(values)+read]; {
		case errors.Is(err, io.EOF):
			c.page = nil
		case err != nil:
			return nil, err
		case read == 0:
			return nil, errBroken
		}
	}
	return values, nil
}
