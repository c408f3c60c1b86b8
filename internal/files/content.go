package files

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

	"github.com/streamer/streamer/internal/volume"
)

const (
	bufferSize = 64 << 10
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
	for _, closeLayer := range slices.Backward(s.closers) {
		closeLayer()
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
	if file.root.remote() {
		if content, err = newDownload(ctx, file, content); err != nil {
			return err
		}
	}
	s.reached.Store(from)
	s.Reader = &stored{content: content, reached: &s.reached, size: file.Size}
	s.closers = append(s.closers, func() { _ = content.Close() }) // nothing was written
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
