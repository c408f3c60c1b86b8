package unpack

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"io"
	"math"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"github.com/pierrec/lz4/v4"
)

// A compression is a way to decompress. The reader that open returns may be an io.Closer.
type compression struct {
	name string
	open func(source *bufio.Reader, maxHeld int64) (io.Reader, error)
}

var (
	gzipData     = compression{"gzip", openGzip}
	zlibData     = compression{"zlib", openZlib}
	rawDeflate   = compression{"deflate", openDeflate}
	zstdData     = compression{"zstd", openZstd}
	bzip2Data    = compression{"bzip2", openBzip2}
	xzData       = compression{"xz", openXZ}
	lz4Frames    = compression{"LZ4", openLZ4}
	snappyFrames = compression{"Snappy", openSnappy}
	hadoopLZ4    = compression{"LZ4", openHadoopLZ4}
	hadoopSnappy = compression{"Snappy", openHadoopSnappy}
	javaSnappy   = compression{"Snappy", openJavaSnappy}
	rawSnappy    = compression{"Snappy", openRawSnappy}
)

func openGzip(source *bufio.Reader, _ int64) (io.Reader, error) {
	stream := new(gzip.Reader)
	return openSeries(source, func() (io.Reader, error) {
		err := stream.Reset(source)
		stream.Multistream(false)
		return stream, err
	})
}

func openZlib(source *bufio.Reader, _ int64) (io.Reader, error) {
	return openSeries(source, func() (io.Reader, error) { return zlib.NewReader(source) })
}

func openDeflate(source *bufio.Reader, _ int64) (io.Reader, error) {
	return openSeries(source, func() (io.Reader, error) { return flate.NewReader(source), nil })
}

// A series reads compressed streams that follow each other. It skips the zeros with which
// tapes, disk images and some uploaders pad a file.
type series struct {
	source  *bufio.Reader
	current io.Reader
	next    func() (io.Reader, error)
}

func openSeries(source *bufio.Reader, next func() (io.Reader, error)) (io.Reader, error) {
	first, err := next()
	return &series{source, first, next}, err
}

func (s *series) Read(data []byte) (int, error) {
	for {
		if s.current == nil {
			if err := skipZeros(s.source); err != nil {
				return 0, err
			}
			next, err := s.next()
			if err != nil {
				return 0, noEOF(err)
			}
			s.current = next
		}
		n, err := s.current.Read(data)
		if errors.Is(err, io.EOF) {
			s.current, err = nil, nil
		}
		if n > 0 || err != nil || len(data) == 0 {
			return n, err
		}
	}
}

func skipZeros(source *bufio.Reader) error {
	for {
		c, err := source.ReadByte()
		if err != nil {
			return err
		}
		if c != 0 {
			return source.UnreadByte()
		}
	}
}

func openZstd(source *bufio.Reader, maxHeld int64) (io.Reader, error) {
	const usualWindow = 128 << 20 // what the zstd command accepts unasked
	window := uint64(min(max(maxHeld, usualWindow), 1<<31))
	decoder, err := zstd.NewReader(source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window))
	if err != nil {
		return nil, err
	}
	return zstdReader{decoder.IOReadCloser()}, nil
}

type zstdReader struct{ io.ReadCloser }

func (z zstdReader) Read(data []byte) (int, error) {
	n, err := z.ReadCloser.Read(data)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = errWindow
	}
	return n, err
}

func openBzip2(source *bufio.Reader, _ int64) (io.Reader, error) { return bzip2.NewReader(source), nil }

func openXZ(source *bufio.Reader, maxHeld int64) (io.Reader, error) {
	decoder, err := xz.NewReader(source, uint32(min(max(maxHeld, xz.DefaultDictMax), math.MaxUint32)))
	return xzReader{decoder}, xzError(err)
}

type xzReader struct{ *xz.Reader }

func (x xzReader) Read(data []byte) (int, error) {
	n, err := x.Reader.Read(data)
	return n, xzError(err)
}

func xzError(err error) error {
	if errors.Is(err, xz.ErrMemlimit) {
		return errWindow
	}
	return err
}

func openLZ4(source *bufio.Reader, _ int64) (io.Reader, error) { return lz4.NewReader(source), nil }

func openSnappy(source *bufio.Reader, _ int64) (io.Reader, error) {
	return snappy.NewReader(source), nil
}
