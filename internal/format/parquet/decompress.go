package parquet

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// A decompressor fills a buffer, which has the size that a page claims.
type decompressor struct {
	fill func(to, stored []byte) (n int, err error)
	// maxRatio is the most that the format can expand by.
	maxRatio int
}

var decompressors = map[format.CompressionCodec]decompressor{
	format.Uncompressed: {func(to, stored []byte) (int, error) { return copy(to, stored), nil }, 1},
	format.Snappy:       {fromSnappy, 32},
	format.Gzip:         {fromGzip, 1100},
	format.Zstd:         {fromZstd, 1 << 16},
	format.Lz4Raw:       {fromLZ4, 256},
	format.Lz4:          {fromHadoopLZ4, 256},
	format.Brotli: {func(to, stored []byte) (int, error) {
		return io.ReadFull(brotli.NewReader(bytes.NewReader(stored)), to)
	}, 1 << 20},
}

// decompress returns a buffer that has the bytes of kept, and then size decompressed ones.
func decompress(codec format.CompressionCodec, kept, stored []byte, size int) (*buffer, error) {
	d, known := decompressors[codec]
	if !known {
		return nil, fmt.Errorf("pages that are compressed with %s are not supported", codec)
	}
	if size < 0 || size/d.maxRatio > len(stored) {
		return nil, errBroken
	}
	b := newBuffer(len(kept) + size)
	to := b.data[copy(b.data, kept):]
	if size == 0 { // then a writer may have stored nothing
		return b, nil
	}
	n, err := d.fill(to[:size:size], stored)
	if err == nil && n != size {
		err = errBroken
	}
	return b, err
}

func fromSnappy(to, stored []byte) (int, error) {
	if size, err := s2.DecodedLen(stored); err != nil || size != len(to) {
		return 0, errBroken
	}
	decoded, err := s2.Decode(to, stored)
	return len(decoded), err
}

var gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}

func fromGzip(to, stored []byte) (int, error) {
	r := gzipReaders.Get().(*gzip.Reader)
	defer gzipReaders.Put(r)
	if err := r.Reset(bytes.NewReader(stored)); err != nil {
		return 0, errBroken
	}
	return io.ReadFull(r, to)
}

var zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true)) // it fails only on options
	return decoder
})

func fromZstd(to, stored []byte) (int, error) {
	decoded, err := zstdDecoder().DecodeAll(stored, to[:0])
	return copy(to, decoded), err
}

func fromLZ4(to, stored []byte) (int, error) { return lz4.UncompressBlock(stored, to) }

// fromHadoopLZ4 reads runs that each have their decompressed size, and then blocks with their own
// sizes. Old versions of Arrow wrote one bare block under the same codec.
func fromHadoopLZ4(to, stored []byte) (int, error) {
	done, runEnd, rest := 0, 0, stored
	for len(rest) >= 4 {
		size := int(binary.BigEndian.Uint32(rest))
		rest = rest[4:]
		if done == runEnd {
			runEnd += size
			continue
		}
		if size > len(rest) || runEnd > len(to) {
			break
		}
		n, err := fromLZ4(to[done:runEnd], rest[:size])
		if err != nil {
			break
		}
		done, rest = done+n, rest[size:]
	}
	if done == len(to) {
		return done, nil
	}
	return fromLZ4(to, stored)
}
