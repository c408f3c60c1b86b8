package discover

import (
	"bufio"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/streamer/streamer/connectors/filestore"
)

const (
	bufferSize = 64 << 10
	// maxZstdWindow is what the zstd command accepts by default.
	maxZstdWindow = 128 << 20
)

var compressions = []string{".gz", ".zst", ".bz2"}

// Compression returns the suffix by which a file is known to be compressed, if any.
func Compression(path string) string {
	for _, suffix := range compressions {
		if hasSuffixFold(path, suffix) {
			return suffix
		}
	}
	return ""
}

// ReadAt fills data from a file that is known to be long enough.
func ReadAt(content io.ReaderAt, data []byte, offset int64) error {
	if len(data) == 0 {
		return nil
	}
	n, err := content.ReadAt(data, offset)
	switch {
	case n == len(data):
		return nil
	case errors.Is(err, io.EOF):
		return filestore.ErrChanged
	}
	return err
}

// A Stream reads a file from start to end, through any decoding.
type Stream struct {
	ctx        context.Context
	reader     io.Reader
	Reached    atomic.Int64 // how many of the file's raw bytes have been read
	Transcoded bool
	closers    []func()
}

// Read fails once the stream's context has ended.
func (s *Stream) Read(data []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.reader.Read(data)
}

// Close releases the file.
func (s *Stream) Close() {
	for _, closeLayer := range slices.Backward(s.closers) {
		closeLayer()
	}
}

// OpenStream returns a file's decompressed bytes. from must be 0 if it is compressed.
func (f *Finder) OpenStream(ctx context.Context, file *File, from int64) (*Stream, error) {
	s := &Stream{ctx: ctx}
	ctx, cancel := context.WithCancel(ctx)
	err := s.openStored(ctx, f.Stdin, file, from)
	s.closers = append(s.closers, cancel)
	if err == nil {
		err = s.decompress(Compression(file.Path), file.Size)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Stream) openStored(ctx context.Context, standardInput io.Reader, file *File, from int64) error {
	if file.Kind == filestore.Stream {
		p := &pipe{ctx: ctx, path: file.Path, reached: &s.Reached}
		if file.Path == Stdin {
			p.source = standardInput
		}
		s.reader = p
		return nil
	}
	content, err := openInOrder(ctx, file)
	if err != nil {
		return err
	}
	s.Reached.Store(from)
	s.reader = &stored{content: content, reached: &s.Reached, size: file.Size}
	s.closers = append(s.closers, func() { _ = content.Close() }) // nothing was written
	return nil
}

func (s *Stream) decompress(suffix string, size int64) (err error) {
	if suffix == "" {
		return nil
	}
	compressed := bufio.NewReaderSize(s.reader, int(min(bufferSize, size+512)))
	if _, err = compressed.Peek(1); errors.Is(err, io.EOF) {
		return damaged(suffix, io.ErrUnexpectedEOF)
	}
	switch {
	case err != nil:
		return err
	case suffix == ".gz":
		s.reader, err = gzip.NewReader(compressed)
	case suffix == ".zst":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)); err == nil {
			s.reader, s.closers = decoder, append(s.closers, decoder.Close)
		}
	default:
		s.reader = bzip2.NewReader(compressed)
	}
	s.reader = decompressor{s.reader, suffix}
	return damaged(suffix, err)
}

type decompressor struct {
	io.Reader
	suffix string
}

func (u decompressor) Read(data []byte) (int, error) {
	n, err := u.Reader.Read(data)
	return n, damaged(u.suffix, err)
}

func damaged(suffix string, err error) error {
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, filestore.ErrUnavailable) || errors.Is(err, filestore.ErrInaccessible) ||
		errors.Is(err, filestore.ErrChanged) {
		return err
	}
	return fmt.Errorf("the %s file is cut short or damaged: %w", suffix, err)
}

// Transcode turns the stream into UTF-8, if its first bytes call for that.
func (s *Stream) Transcode(transcoder func(head []byte) func(io.Reader) io.Reader, bufferSize int) {
	buffered := bufio.NewReaderSize(&sticky{Reader: s.reader}, bufferSize)
	head, _ := buffered.Peek(1)
	// Text that starts in ASCII has no byte order mark, and a pipe may pause after it.
	if len(head) > 0 && (head[0] >= 0x80 || buffered.Buffered() >= 4 || head[0] == 0) {
		head, _ = buffered.Peek(4)
	}
	s.reader = buffered
	if decode := transcoder(head); decode != nil {
		s.reader, s.Transcoded = decode(buffered), true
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

// stored reads a file's raw bytes up to its listed size.
type stored struct {
	content filestore.Content
	reached *atomic.Int64
	size    int64
}

func (s *stored) Read(data []byte) (int, error) {
	offset := s.reached.Load()
	if offset >= s.size {
		return 0, io.EOF
	}
	data = data[:min(s.size-offset, int64(len(data)))]
	if err := ReadAt(s.content, data, offset); err != nil {
		return 0, err
	}
	s.reached.Add(int64(len(data)))
	return len(data), nil
}
