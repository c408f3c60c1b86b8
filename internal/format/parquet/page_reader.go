package parquet

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/flow"
)

// A buffer is memory that is reused once all who hold it have released it. One that is never
// released is left to the garbage collector.
type buffer struct {
	data    []byte
	holders atomic.Int32
}

// buffers has those that are free, by the power of two that is their capacity.
var buffers [bits.UintSize]sync.Pool

func newBuffer(size int) *buffer {
	class := bits.Len(uint(size + bitpack.PaddingInt32 - 1))
	b, ok := buffers[class].Get().(*buffer)
	if !ok {
		b = &buffer{data: make([]byte, 1<<class)}
	}
	b.data = b.data[:size]
	return b.hold()
}

func (b *buffer) hold() *buffer {
	b.holders.Add(1)
	return b
}

func (b *buffer) release() {
	if b != nil && b.holders.Add(-1) == 0 {
		buffers[bits.Len(uint(cap(b.data)-1))].Put(b)
	}
}

const (
	// readSize is the least that is read at a time.
	readSize = 64 << 10
	// maxPageSize limits what the header of a page can make a reader allocate.
	maxPageSize = 1 << 30
)

// A pageReader reads the pages of a column chunk, in order.
type pageReader struct {
	content     io.ReaderAt
	codec       format.CompressionCodec
	leaf        *node
	offset, end int64 // of the pages that have not been loaded
	// background says that a large page is decoded while the one before it is used. Otherwise all
	// workers would wait for the one that decompresses it.
	background bool

	window *buffer
	unread []byte                // the part of window from offset on
	ahead  func() (*page, error) // nil if the next page has not been loaded
}

// next returns the next page, or io.EOF.
func (r *pageReader) next() (*page, error) {
	r.readAhead()
	decode := r.ahead
	r.ahead = nil
	if r.background {
		r.readAhead()
	}
	return decode()
}

func (r *pageReader) readAhead() {
	if r.ahead != nil {
		return
	}
	header, stored, err := r.load()
	if err != nil {
		r.ahead = func() (*page, error) { return nil, err }
		return
	}
	window := r.window.hold()
	r.ahead = sync.OnceValues(func() (p *page, err error) {
		defer window.release()
		if header.CRC != 0 && uint32(header.CRC) != crc32.ChecksumIEEE(stored) {
			return nil, errors.New("a page has the wrong checksum")
		}
		err = flow.Guard(func() (err error) { p, err = r.leaf.decodePage(header, stored, r.codec); return err })
		return p, err
	})
	if r.background && header.UncompressedPageSize >= 2*readSize {
		go r.ahead() //nolint:errcheck // next gets the same error
	}
}

// load reads the next page, whose stored bytes are in r.window.
func (r *pageReader) load() (header *format.PageHeader, stored []byte, err error) {
	if r.offset >= r.end {
		r.window.release()
		r.window, r.unread = nil, nil
		return nil, nil, io.EOF
	}
	const usualHeader, longestHeader = 256, 32 << 20 // statistics can make a header long
	var size int
	for tried := usualHeader; ; tried *= 16 {
		if err := r.fill(int(min(int64(tried), r.end-r.offset))); err != nil {
			return nil, nil, err
		}
		header = new(format.PageHeader)
		size, err = decodeThrift(r.unread, header)
		if err == nil {
			break
		}
		if int64(len(r.unread)) == r.end-r.offset || tried > longestHeader {
			return nil, nil, fmt.Errorf("the header of a page is damaged: %w", err)
		}
	}
	end := size + int(header.CompressedPageSize)
	switch {
	case header.CompressedPageSize < 0 || header.UncompressedPageSize < 0 || int64(end) > r.end-r.offset:
		return nil, nil, errBroken
	case header.UncompressedPageSize > maxPageSize:
		return nil, nil, errors.New("a page is larger than 1 GiB")
	}
	if err := r.fill(end); err != nil {
		return nil, nil, err
	}
	stored, r.unread, r.offset = r.unread[size:end], r.unread[end:], r.offset+int64(end)
	return header, stored, nil
}

// fill makes r.unread have at least n bytes.
func (r *pageReader) fill(n int) error {
	if n <= len(r.unread) {
		return nil
	}
	window := newBuffer(int(min(int64(max(n+1024, readSize-bitpack.PaddingInt32)), r.end-r.offset)))
	known := copy(window.data, r.unread)
	if _, err := readAt(r.content, window.data[known:], r.offset+int64(known)); err != nil {
		return err
	}
	r.window.release()
	r.window, r.unread = window, window.data
	return nil
}
