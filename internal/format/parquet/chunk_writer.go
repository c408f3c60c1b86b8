package parquet

import (
	"math/bits"
	"slices"

	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/query/record"
)

const (
	// A page ends once it has either this many values and nulls, or this many bytes.
	pageValues = 20_000
	pageBytes  = 256 << 10
	// dictionaryBytes is the usual limit, past which the rest of a column chunk is plain.
	dictionaryBytes = 1 << 20
)

// A chunkWriter gathers the segments of one leaf into a column chunk.
type chunkWriter struct {
	*leaf
	codec compress.Codec
	room  int // the limit of the dictionary, in bytes

	dictionary dictionary
	entries    []byte // those of the dictionary, in the plain encoding
	plain      bool   // no more values get codes

	// The open page has open.count levels, and its values in either codes or content.
	open struct {
		leafRows
		count, values int
		codes         []int32
		content       []byte
	}
	pages  []byte
	chunk  chunkTotals
	limits scalars // the bounds of all values
}

type chunkTotals struct{ count, values, codedPages, plainPages, uncompressed, textSize int }

// A sealer is the memory with which one core works on chunkWriters.
type sealer struct {
	arena record.Arena
	pageWriter
}

func (c *chunkWriter) add(w *sealer, s *segment) {
	c.chunk.count, c.chunk.values = c.chunk.count+s.count, c.chunk.values+s.values
	if !c.plain && (s.page != nil || c.physical == format.Boolean || len(c.entries)+s.entries.size() > c.room) {
		c.endPage(w)
		c.plain = true
	}
	if s.page != nil {
		c.endPage(w)
		c.pages = append(hugepage.Grow(c.pages, len(s.page)), s.page...)
		c.chunk.plainPages, c.chunk.uncompressed, c.chunk.textSize = c.chunk.plainPages+1, c.chunk.uncompressed+s.uncompressed, c.chunk.textSize+s.textSize
		c.widenLimits(s.entries)
		return
	}
	open := &c.open
	open.repetitions = append(open.repetitions, s.repetitions...)
	if len(s.definitions)+len(open.definitions) > 0 {
		open.definitions = c.padLevels(append(c.padLevels(open.definitions, open.count), s.definitions...), open.count+s.count)
	}
	open.count, open.values = open.count+s.count, open.values+s.values
	if c.physical == format.ByteArray {
		for _, code := range s.codes {
			c.chunk.textSize += len(s.entries.texts[code])
		}
	}
	if c.plain {
		open.content = c.appendPlain(open.content, s.entries.pick(&w.arena, s.codes))
		c.widenLimits(s.entries)
	} else {
		c.addCodes(w, s)
	}
	if open.count >= pageValues || len(open.content) >= pageBytes {
		c.endPage(w)
	}
}

// padLevels adds the definition levels of values that are not null, up to a length.
func (c *chunkWriter) padLevels(levels []byte, length int) []byte {
	known := len(levels)
	levels = slices.Grow(levels, length-known)[:length]
	record.Fill(levels[known:], c.defined.definition)
	return levels
}

func (c *chunkWriter) addCodes(w *sealer, s *segment) {
	merged, added := c.dictionary.add(&w.arena, s.entries)
	if len(added) > 0 {
		fresh := s.entries.pick(&w.arena, added)
		c.entries = c.appendPlain(c.entries, fresh)
		c.widenLimits(fresh)
	}
	start := len(c.open.codes)
	c.open.codes = slices.Grow(c.open.codes, len(s.codes))[:start+len(s.codes)]
	codes := c.open.codes[start:]
	for i, code := range s.codes {
		codes[i] = int32(merged[code])
	}
}

// dropDictionary makes the open page plain. It must be the first.
func (c *chunkWriter) dropDictionary(w *sealer) {
	codes := w.arena.Rows.Take(len(c.open.codes))
	for i, code := range c.open.codes {
		codes[i] = uint32(code)
	}
	c.open.content, c.plain = c.appendPlain(c.open.content, c.dictionary.lookUp(&w.arena, codes)), true
}

func (c *chunkWriter) endPage(w *sealer) {
	open := &c.open
	if open.count == 0 {
		return
	}
	if !c.plain && c.chunk.codedPages == 0 && c.dictionary.len() >= open.values*19/20 {
		c.dropDictionary(w)
	}
	w.start(c.leaf, &open.leafRows, open.count)
	encoding := format.Plain
	switch {
	case c.physical == format.Boolean:
		w.content = appendBits(w.content, open.content)
	case c.plain:
		w.content = append(w.content, open.content...)
	default:
		width := max(bits.Len(uint(c.dictionary.len()-1)), 1)
		w.scratch = must((&rle.Encoding{BitWidth: width}).EncodeInt32(w.scratch[:0], open.codes))
		w.content, encoding = append(append(w.content, byte(width)), w.scratch...), format.RLEDictionary
	}
	var size int
	c.pages, size = w.finish(hugepage.Grow(c.pages, len(w.content)), dataPageHeader(encoding, open.count, open.values), c.codec)
	c.chunk.uncompressed += size
	c.chunk.plainPages += record.Bit(c.plain)
	c.chunk.codedPages += record.Bit(!c.plain)
	open.count, open.values, open.codes, open.content = 0, 0, open.codes[:0], record.Recycle(open.content)
	open.definitions, open.repetitions = open.definitions[:0], open.repetitions[:0]
}

// appendBits packs bytes that are 0 or 1.
func appendBits(dst, bools []byte) []byte {
	for eight := range slices.Chunk(bools, 8) {
		var packed byte
		for i, bit := range eight {
			packed |= bit << i
		}
		dst = append(dst, packed)
	}
	return dst
}

// finish ends the column chunk, which will be at an offset in the file. It returns the dictionary
// page, if there is one, which must come before c.pages.
func (c *chunkWriter) finish(w *sealer, offset int64) (dictionaryPage []byte, described format.ColumnMetaData) {
	totals := &c.chunk
	described = format.ColumnMetaData{
		Type: c.physical, PathInSchema: c.path, Codec: c.codec.CompressionCodec(), NumValues: int64(totals.count),
		Encoding: []format.Encoding{format.Plain, format.RLE}, Statistics: c.statistics(c.limits, totals.count-totals.values),
	}
	countPages := func(kind format.PageType, encoding format.Encoding, count int) {
		if count > 0 {
			described.EncodingStats = append(described.EncodingStats, format.PageEncodingStats{PageType: kind, Encoding: encoding, Count: int32(count)})
		}
	}
	if totals.codedPages > 0 {
		var size int
		w.content = append(w.content[:0], c.entries...)
		dictionaryPage, size = w.finish(nil, format.PageHeader{
			Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(c.dictionary.len())}),
		}, c.codec)
		totals.uncompressed += size
		described.DictionaryPageOffset, described.Encoding = offset, append(described.Encoding, format.RLEDictionary)
		countPages(format.DictionaryPage, format.Plain, 1)
	}
	countPages(format.DataPage, format.RLEDictionary, totals.codedPages)
	countPages(format.DataPage, format.Plain, totals.plainPages)
	described.DataPageOffset = offset + int64(len(dictionaryPage))
	described.TotalUncompressedSize, described.TotalCompressedSize = int64(totals.uncompressed), int64(len(dictionaryPage)+len(c.pages))
	if c.physical == format.ByteArray {
		described.SizeStatistics.UnencodedByteArrayDataBytes = int64(totals.textSize)
	}
	return dictionaryPage, described
}

// reset prepares for the next row group.
func (c *chunkWriter) reset() {
	c.dictionary.reset()
	c.entries, c.pages, c.plain, c.chunk, c.limits = c.entries[:0], record.Recycle(c.pages), false, chunkTotals{}, scalars{}
}
