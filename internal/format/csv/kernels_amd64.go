//go:build !purego && !race

package csv

import "github.com/streamer/streamer/internal/format"

// gatherVector is gatherPlain for at least one row. It writes strings without write barriers, so
// while the garbage collector needs those it does nothing, and returns -1.
//
//go:noescape
func gatherVector(index *cellIndex, column, plainEnds uint32, quote byte, cells *string, rows []uint32, others *uint32) int

// bareRowsVector is the loop of plainRows for rows that have no stop but their line end, and end
// at or before limit. The first must start at position 4 or later. It returns how many it has added,
// and how many of those end in CRLF.
//
//go:noescape
func bareRowsVector(c *syntax, text string, ends []uint32, stops *uint32, spans *format.Span, firsts *uint32, width int, first, line, limit uint32) (rows, crlfs int)
