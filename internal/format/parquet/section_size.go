package parquet

import (
	"errors"
	"fmt"
	"io"
	"slices"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// A section ends at whichever of these limits it reaches first.
const (
	sectionRows   = 8192
	sectionValues = 64 << 10
	sectionBytes  = 1 << 20
	// expandedBytes limits what a section's dictionary indexes stand for. A few bytes of
	// a file can repeat one long text a million times.
	expandedBytes = 4 << 20
)

// fewRows is the size below which sections are slow, so that it pays to measure a column
// rather than assume that each row has its longest entry.
const fewRows = 512

// divide chooses the number of rows in each section of a row group. needed has the cursors
// that every section reads.
func (g *rowGroup) divide(needed []*cursor) error {
	values, bytes := 1.0, 1.0
	for _, c := range g.cursors {
		if c == nil {
			continue
		}
		size := c.described.TotalUncompressedSize
		if !c.hasTextDictionary() { // shared prefixes expand too
			size = max(size, c.described.SizeStatistics.UnencodedByteArrayDataBytes)
		}
		values, bytes = values+float64(c.described.NumValues), bytes+float64(size)
	}
	rows := float64(g.rows)
	g.step = max(1, int64(min(sectionRows, rows*min(sectionValues/values, sectionBytes/bytes)+1)))
	if g.size(0) <= 0 {
		return nil
	}
	expanded, err := g.limitExpansion(slices.DeleteFunc(needed, func(c *cursor) bool { return !c.hasTextDictionary() }))
	g.bytes = int(min(bytes*float64(g.size(0))/rows+expanded, 1<<30))
	return err
}

// limitExpansion shortens the sections until the dictionary entries of each fit in about
// expandedBytes, or are only a few. It returns a bound for their size.
func (g *rowGroup) limitExpansion(cursors []*cursor) (float64, error) {
	share := expandedBytes / max(len(cursors), 1)
	var small, perRow float64
	var large []*cursor
	for _, c := range cursors {
		most := float64(c.described.SizeStatistics.UnencodedByteArrayDataBytes)
		if most <= 0 {
			most = float64(c.described.TotalUncompressedSize) * float64(c.described.NumValues)
		}
		if most <= float64(share) {
			small += most
			continue
		}
		if err := c.needPage(); err != nil && !errors.Is(err, io.EOF) {
			return 0, fmt.Errorf("column %q: %w", c.leaf.name, err)
		}
		perRow += float64(c.longest) * float64(c.described.NumValues) / float64(g.rows)
		large = append(large, c)
	}
	if fit := expandedBytes / max(perRow, 1); fit >= float64(min(g.step, fewRows)) {
		g.step = min(g.step, int64(fit))
		return small + perRow*float64(g.size(0)), nil
	}
	for _, c := range large {
		if int64(c.longest)*g.step <= int64(share) && c.leaf.repetition == 0 {
			continue
		}
		fit, err := c.fewestRowsWith(share + c.longest)
		if err != nil {
			return 0, fmt.Errorf("column %q: %w", c.leaf.name, err)
		}
		g.step = min(g.step, fit)
	}
	return expandedBytes, nil
}

func (c *cursor) hasTextDictionary() bool {
	kind := c.leaf.physical.Kind()
	return (kind == pq.ByteArray || kind == pq.FixedLenByteArray) &&
		(slices.Contains(c.described.Encodings, format.RLEDictionary) || slices.Contains(c.described.Encodings, format.PlainDictionary)) //nolint:staticcheck // files still use it
}

// fewestRowsWith reads a column chunk apart from its cursor, and cuts it into runs of rows
// whose dictionary entries have just over limit bytes. It returns the length of the
// shortest, so that no section of that length spans more than two runs.
func (c *cursor) fewestRowsWith(limit int) (int64, error) {
	other := newCursor(c.pages.content, c.rowGroup, c.described, c.leaf)
	fewest, rows, bytes := c.rowGroup.rows, int64(0), 0
	for left := c.rowGroup.rows; left > 0; left -= c.rowGroup.step {
		s, err := other.readRows(int(min(left, c.rowGroup.step)))
		if err != nil {
			return 0, err
		}
		codes := s.codes
		if len(codes) == 0 && len(s.stretches) > 0 { // the dictionary is full
			break
		}
		for i := range s.count {
			if len(s.repetitions) == 0 || s.repetitions[i] == 0 {
				if bytes > limit {
					fewest, rows, bytes = min(fewest, max(rows, 1)), 0, 0
				}
				rows++
			}
			if len(codes) > 0 && (len(s.definitions) == 0 || int(s.definitions[i]) == c.leaf.definition) {
				bytes, codes = bytes+other.entrySize(codes[0]), codes[1:]
			}
		}
		s.release()
	}
	return fewest, nil
}
