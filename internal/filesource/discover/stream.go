package discover

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/unpack"
)

const bufferSize = 64 << 10

// Compression returns the suffix by which a file is known to be compressed or an archive, if any.
func Compression(path string) string { return unpack.Suffix(path) }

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
	ctx     context.Context
	file    *File
	reader  io.Reader
	Reached atomic.Int64 // how many of the file's raw bytes have been read
	// Type and Compressed are set by Decompress.
	Type       unpack.Type
	Compressed bool
	Transcoded bool

	content *unpack.File
	closers []func()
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

// OpenStream returns a file's stored bytes.
func (f *Finder) OpenStream(ctx context.Context, file *File, from int64) (*Stream, error) {
	s := &Stream{ctx: ctx, file: file}
	ctx, cancel := context.WithCancel(ctx)
	err := s.openStored(ctx, f.Stdin, file, from)
	s.closers = append(s.closers, cancel)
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
	s.reader = &stored{ctx: ctx, content: content, reached: &s.Reached, size: file.Size}
	s.closers = append(s.closers, func() { _ = content.Close() }) // nothing was written
	return nil
}

// Decompress finds out what a stream is that has not been read yet, and removes any
// compressions. maxHeld limits the memory for that.
func (s *Stream) Decompress(maxHeld int64) (err error) {
	options := unpack.Options{MaxHeld: maxHeld, Size: s.file.Size, Pipe: s.file.Kind == filestore.Stream}
	if s.content, err = unpack.Open(s.file.Path, s.reader, options); err != nil {
		return err
	}
	s.reader, s.Type, s.Compressed = s.content, s.content.Type, s.content.Compressed
	s.closers = append(s.closers, s.content.Close)
	return nil
}

// OpenArchive returns the members of a stream whose Type is an archive's. Closing the
// stream closes it.
func (s *Stream) OpenArchive() (*unpack.Archive, error) {
	var stored io.ReaderAt
	if s.Type == unpack.Zip && !s.Compressed && s.file.Kind == filestore.File {
		content, err := s.file.Root.Open(s.ctx, s.file.Info)
		if err != nil {
			return nil, err
		}
		stored, s.closers = content, append(s.closers, func() { _ = content.Close() }) // nothing was written
	}
	archive, err := s.content.OpenArchive(stored)
	s.closers = append(s.closers, archive.Close)
	return archive, err
}

// Decode has the stream go on with another reader's bytes, which are decoded from its own.
func (s *Stream) Decode(decoded io.Reader) { s.reader = decoded }

// Transcode turns the stream into UTF-8, if its first bytes call for that.
func (s *Stream) Transcode(transcoder func(head []byte) func(io.Reader) io.Reader, bufferSize int) {
	s.reader, s.Transcoded = Transcode(s.reader, transcoder, bufferSize)
}

// Transcode returns text as UTF-8, and whether that took a conversion.
func Transcode(text io.Reader, transcoder func(head []byte) func(io.Reader) io.Reader, bufferSize int) (io.Reader, bool) {
	buffered := bufio.NewReaderSize(&unpack.Sticky{Reader: text}, bufferSize)
	head, _ := buffered.Peek(1)
	// Text that starts in ASCII has no byte order mark, and a pipe may pause after it.
	if len(head) > 0 && (head[0] >= 0x80 || buffered.Buffered() >= 4 || head[0] == 0) {
		head, _ = buffered.Peek(4)
	}
	if decode := transcoder(head); decode != nil {
		return decode(buffered), true
	}
	return buffered, false
}

// stored reads a file's raw bytes up to its listed size.
type stored struct {
	ctx     context.Context
	content filestore.Content
	reached *atomic.Int64
	size    int64
}

func (s *stored) Read(data []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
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
