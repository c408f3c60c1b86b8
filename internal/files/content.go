package files

import (
	"bufio"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/volume"
)

const (
	bufferSize = 64 << 10
	// rangeWindow is how much of one remote file is fetched ahead.
	rangeWindow = 16 << 20
	// maxZstdWindow is what the zstd command accepts by default.
	maxZstdWindow = 128 << 20
)

var compressions = []string{".gz", ".zst", ".bz2"}

// compression returns the suffix by which a file is known to be compressed, if any.
func compression(path string) string {
	for _, suffix := range compressions {
		if hasSuffixFold(path, suffix) {
			return suffix
		}
	}
	return ""
}

// readAt fills data from a file that is known to be long enough.
func readAt(content io.ReaderAt, data []byte, offset int64) error {
	if len(data) == 0 {
		return nil
	}
	n, err := content.ReadAt(data, offset)
	switch {
	case n == len(data):
		return nil
	case errors.Is(err, io.EOF):
		return volume.ErrChanged
	}
	return err
}

// A stream reads a file from start to end, through any decoding.
type stream struct {
	io.Reader
	reached    atomic.Int64 // in the stored bytes
	transcoded bool
	closers    []func()
}

func (s *stream) close() {
	for i := len(s.closers) - 1; i >= 0; i-- {
		s.closers[i]()
	}
}

// openStream returns a file's decompressed bytes. from must be 0 if it is compressed.
func (f *finder) openStream(ctx context.Context, file *file, from int64) (*stream, error) {
	s := new(stream)
	ctx, cancel := context.WithCancel(ctx)
	err := s.openStored(ctx, f.Stdin, file, from)
	s.closers = append(s.closers, cancel)
	if err == nil {
		err = s.decompress(compression(file.Path), file.Size)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *stream) openStored(ctx context.Context, standardInput io.Reader, file *file, from int64) error {
	if file.Kind == volume.Stream {
		p := &pipe{ctx: ctx, path: file.Path, reached: &s.reached}
		if file.Path == stdin {
			p.source = standardInput
		}
		s.Reader = p
		return nil
	}
	content, err := file.root.open(ctx, file.Info)
	if err != nil {
		return err
	}
	s.reached.Store(from)
	stored := &stored{content: content, reached: &s.reached, next: from, size: file.Size}
	if file.root.remote() {
		stored.rangeSize = max(file.root.Range, bufferSize)
	}
	s.Reader, s.closers = stored, append(s.closers, stored.close)
	return nil
}

func (s *stream) decompress(suffix string, size int64) (err error) {
	if suffix == "" {
		return nil
	}
	packed := bufio.NewReaderSize(s.Reader, int(min(bufferSize, size+512)))
	if _, err = packed.Peek(1); errors.Is(err, io.EOF) {
		return damaged(suffix, io.ErrUnexpectedEOF)
	}
	switch {
	case err != nil:
		return err
	case suffix == ".gz":
		s.Reader, err = gzip.NewReader(packed)
	case suffix == ".zst":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)); err == nil {
			s.Reader, s.closers = decoder, append(s.closers, decoder.Close)
		}
	default:
		s.Reader = bzip2.NewReader(packed)
	}
	s.Reader = unpacker{s.Reader, suffix}
	return damaged(suffix, err)
}

type unpacker struct {
	io.Reader
	suffix string
}

func (u unpacker) Read(data []byte) (int, error) {
	n, err := u.Reader.Read(data)
	return n, damaged(u.suffix, err)
}

func damaged(suffix string, err error) error {
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, volume.ErrUnavailable) || errors.Is(err, volume.ErrChanged) {
		return err
	}
	return fmt.Errorf("the %s file is cut short or damaged: %w", suffix, err)
}

// transcode turns the stream into UTF-8, if its first bytes call for that.
func (s *stream) transcode(transcoder func(head []byte) func(io.Reader) io.Reader, bufferSize int) {
	buffered := bufio.NewReaderSize(&sticky{Reader: s.Reader}, bufferSize)
	head, _ := buffered.Peek(1)
	// Text that starts in ASCII has no byte order mark, and a pipe may pause after it.
	if len(head) > 0 && (head[0] >= 0x80 || buffered.Buffered() >= 4 || head[0] == 0) {
		head, _ = buffered.Peek(4)
	}
	s.Reader = buffered
	if decode := transcoder(head); decode != nil {
		s.Reader, s.transcoded = decode(buffered), true
	}
}

// A sticky reader repeats its error, which Peek would otherwise use up.
type sticky struct {
	io.Reader
	err error
}

func (s *sticky) Read(data []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.Reader.Read(data)
	}
	return n, s.err
}

// stored reads a file up to its listed size. A remote one is fetched in ranges, ahead.
type stored struct {
	content    volume.Content
	reached    *atomic.Int64
	next, size int64
	rangeSize  int
	ranges     []*fetch
}

type fetch struct {
	data, unread []byte
	err          error
	done         sync.WaitGroup
}

// fetches recycles the buffers of whole ranges.
var fetches sync.Pool

func (s *stored) Read(data []byte) (n int, err error) {
	left := s.size - s.reached.Load()
	switch {
	case left <= 0:
		return 0, io.EOF
	case s.rangeSize == 0:
		n = int(min(left, int64(len(data))))
		err = readAt(s.content, data[:n], s.size-left)
	default:
		n, err = s.readRange(data)
	}
	if err != nil {
		return 0, err
	}
	s.reached.Add(int64(n))
	return n, nil
}

func (s *stored) readRange(data []byte) (int, error) {
	for s.next < s.size && len(s.ranges) < max(2, rangeWindow/s.rangeSize) {
		offset, size := s.next, int(min(s.size-s.next, int64(s.rangeSize)))
		var f *fetch
		if size == s.rangeSize {
			f, _ = fetches.Get().(*fetch)
		}
		if f == nil || len(f.data) != size {
			f = &fetch{data: make([]byte, size)}
		}
		f.unread = f.data
		f.done.Go(func() { f.err = flow.Guard(func() error { return readAt(s.content, f.data, offset) }) })
		s.ranges, s.next = append(s.ranges, f), offset+int64(size)
	}
	first := s.ranges[0]
	if first.done.Wait(); first.err != nil {
		return 0, first.err
	}
	n := copy(data, first.unread)
	if first.unread = first.unread[n:]; len(first.unread) == 0 {
		if s.ranges = s.ranges[1:]; len(first.data) == s.rangeSize {
			fetches.Put(first)
		}
	}
	return n, nil
}

func (s *stored) close() {
	for _, f := range s.ranges {
		f.done.Wait()
	}
	_ = s.content.Close() // nothing was written
}

// A pipe reads stdin or a FIFO. Opening and reading those cannot be interrupted, so
// when ctx ends the call is left behind, until it returns.
type pipe struct {
	ctx     context.Context
	path    string
	source  io.Reader
	reached *atomic.Int64
	buffer  []byte
}

func (p *pipe) Read(data []byte) (int, error) {
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	if p.buffer == nil {
		p.buffer = make([]byte, pieceSize)
	}
	var n int
	done, size := make(chan error, 1), min(len(data), pieceSize)
	go func() {
		done <- flow.Guard(func() (err error) {
			n, err = p.read(p.buffer[:size])
			return err
		})
	}()
	select {
	case err := <-done:
		p.reached.Add(int64(n))
		return copy(data, p.buffer[:n]), err
	case <-p.ctx.Done():
		return 0, p.ctx.Err()
	}
}

func (p *pipe) read(data []byte) (int, error) {
	if p.source == nil {
		named, err := os.Open(p.path)
		if err != nil {
			return 0, err
		}
		context.AfterFunc(p.ctx, func() { _ = named.Close() })
		p.source = named
	}
	return p.source.Read(data)
}
