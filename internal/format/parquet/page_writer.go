package parquet

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"github.com/klauspost/compress/s2"
	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/query/record"
)

// codecs are those for Table.Compression.
var codecs = map[string]compress.Codec{"": quickSnappy{&pq.Snappy}, "gzip": &pq.Gzip, "zstd": &pq.Zstd}

// quickSnappy compresses at snappy's usual level. The codec of parquet-go takes twice as
// long.
type quickSnappy struct{ compress.Codec }

func (quickSnappy) Encode(dst, src []byte) ([]byte, error) {
	return s2.EncodeSnappy(dst[:cap(dst)], src), nil
}

// A pageWriter has the buffers for making pages. It uses only the page version and the encodings
// that every reader supports.
type pageWriter struct{ content, scratch []byte }

// must is for encoders and compressors that write to memory, and so fail only on a fault in
// this package.
func must(encoded []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return encoded
}

// start begins a data page with the levels of count values and nulls.
func (w *pageWriter) start(l *leaf, rows *leafRows, count int) {
	w.content = record.Recycle(w.content)
	if l.defined.repetition > 0 {
		w.appendLevels(rows.repetitions, l.defined.repetition)
	}
	if len(rows.definitions) > 0 {
		w.appendLevels(rows.definitions, l.defined.definition)
		return
	}
	w.scratch = append(binary.AppendUvarint(w.scratch[:0], uint64(count)<<1), l.defined.definition) // one run
	w.appendScratch()
}

func (w *pageWriter) appendLevels(levels []byte, most uint8) {
	w.scratch = must((&rle.Encoding{BitWidth: bits.Len8(most)}).EncodeLevels(w.scratch[:0], levels))
	w.appendScratch()
}

func (w *pageWriter) appendScratch() {
	w.content = append(binary.LittleEndian.AppendUint32(w.content, uint32(len(w.scratch))), w.scratch...)
}

func dataPageHeader(encoding format.Encoding, count, values int) format.PageHeader {
	return format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
		NumValues: int32(count), Encoding: encoding, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
		Statistics: format.Statistics{NullCount: int64(count - values)},
	})}
}

// finish appends a page that has w.content. It returns the size that it would have uncompressed too.
func (w *pageWriter) finish(dst []byte, header format.PageHeader, codec compress.Codec) (_ []byte, uncompressed int) {
	w.scratch = must(codec.Encode(w.scratch[:0], w.content))
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(w.content)), int32(len(w.scratch))
	header.CRC = int32(crc32.ChecksumIEEE(w.scratch))
	encoded := must(thrift.Marshal(new(thrift.CompactProtocol), &header))
	dst, uncompressed = append(append(dst, encoded...), w.scratch...), len(encoded)+len(w.content)
	w.content, w.scratch = record.Recycle(w.content), record.Recycle(w.scratch)
	return dst, uncompressed
}
