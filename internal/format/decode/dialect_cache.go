package decode

import (
	"sync/atomic"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/csv"
)

// A dialectCache remembers the dialect that was encoded last. Consecutive files
// usually share one, and for small files encoding it again would be a large cost.
type dialectCache struct {
	last atomic.Pointer[encodedDialect]
}

// An encodedDialect is a dialect as it was detected, and its stored form.
type encodedDialect struct {
	found format.Dialect
	text  string
}

// encode returns a dialect as a flow.Head.Dialect, with its column names made unique.
func (c *dialectCache) encode(found format.Dialect) string {
	if last := c.last.Load(); last != nil && last.found.Equal(&found) {
		return last.text
	}
	found.Columns = format.CloneNames(found.Columns)
	stored := found
	stored.Columns = csv.UniqueNames(found.Columns)
	text := stored.Encode()
	c.last.Store(&encodedDialect{found, text})
	return text
}
