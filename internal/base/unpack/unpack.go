// Package unpack tells from a file's first bytes what it is, decompresses it, and reads
// the members of archives. signature.go has the one table of the kinds of binary file.
package unpack

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/unchecked"
)

const (
	// MaxDepth is how many compressions and archives may lie one inside another.
	MaxDepth = 5
	// MaxMembers is how many members an archive may have, with those of the archives in it.
	MaxMembers = 100_000

	bufferSize = 64 << 10
)

var (
	errTooDeep = fmt.Errorf("more than %d compressions and archives lie one inside another: unpack it first", MaxDepth)
	// errWindow is what a decompressor returns if it would need more than Options.MaxHeld.
	errWindow = errors.New("the window is too large")
)

// Options say how a file is opened.
type Options struct {
	// MaxHeld limits what has to be kept in memory: a decompressor's window, or a zip
	// archive that can only be read in order.
	MaxHeld int64
	// Size is that of the stored file, if it is known. It keeps a small file's buffers small.
	Size int64
	// Pipe says that the file's writer may pause, so no more is awaited than is needed.
	Pipe bool
}

// A File reads the bytes inside all of a file's compressions.
type File struct {
	io.Reader
	// Type is that of those bytes. It is "" for text, and for whatever else is not known.
	Type       Type
	Compressed bool

	options Options
	depth   int
	closers []io.Closer
}

// Open returns the content of a file with the given name.
func Open(name string, stored io.Reader, options Options) (*File, error) {
	return open(name, stored, options, 0)
}

func open(name string, stored io.Reader, options Options, depth int) (*File, error) {
	f := &File{Reader: stored, options: options, depth: depth}
	for {
		packed, err := f.removeLayer(name)
		if err != nil {
			f.Close()
			return nil, err
		}
		if !packed {
			return f, nil
		}
		name = strings.TrimSuffix(name, Suffix(name))
	}
}

// removeLayer looks at the bytes that f reads, and decompresses them if they need it.
func (f *File) removeLayer(name string) (packed bool, err error) {
	source := &Sticky{Reader: f.Reader}
	buffered := bufio.NewReaderSize(source, HeadSize)
	if f.options.Pipe {
		buffered = bufio.NewReaderSize(source, bufferSize) // all that is at hand has to pass in one read
	}
	head := f.peek(buffered)
	typ, how := identify(name, head)
	f.Reader, f.Type = buffered, typ
	if how == nil && !f.Compressed && source.Err != nil && isCutSignature(name, head) {
		return false, describe(Suffix(name), source, io.ErrUnexpectedEOF, 0)
	}
	if how == nil && !typ.IsArchive() {
		return false, nil
	}
	f.depth++
	if f.depth > MaxDepth {
		return false, errTooDeep
	}
	if how == nil {
		return false, nil
	}
	size := int64(bufferSize)
	if f.options.Size > 0 && !f.Compressed {
		size = min(size, f.options.Size)
	}
	decompressed, err := how.open(bufio.NewReaderSize(buffered, int(size)), f.options.MaxHeld)
	if err != nil {
		return false, describe(how.name, source, noEOF(err), f.options.MaxHeld)
	}
	if closer, ok := decompressed.(io.Closer); ok {
		f.closers = append(f.closers, closer)
	}
	f.Reader, f.Compressed = described{decompressed, how.name, source, f.options.MaxHeld}, true
	return true, nil
}

// peek returns the first bytes. From a pipe it takes no more than a first line, so that
// it delays no record.
func (f *File) peek(buffered *bufio.Reader) string {
	size := HeadSize
	if f.options.Pipe {
		size = 1
	}
	for {
		_, err := buffered.Peek(size)
		data, _ := buffered.Peek(min(buffered.Buffered(), HeadSize))
		head := unchecked.String(data)
		if err != nil || len(head) == HeadSize || strings.ContainsAny(head, "\r\n") && !MayBecomeSignature(head) {
			return head
		}
		size = len(head) + 1
	}
}

// isCutSignature reports whether a whole file is less than the signature that its name promises.
// Hadoop leaves empty files of the other kinds.
func isCutSignature(name, content string) bool {
	promised := []string{".gz", ".zst", ".bz2", ".xz", ".zip"}
	const bzip2Header = 10 // its signature starts only at the fifth byte
	return slices.Contains(promised, strings.ToLower(Suffix(name))) &&
		(MayBecomeSignature(content) || len(content) < bzip2Header && strings.HasPrefix(content, "BZ"))
}

// Close frees the decompressors. It does not close the stored file.
func (f *File) Close() {
	for _, closer := range slices.Backward(f.closers) {
		_ = closer.Close() // any error has been returned by a read
	}
	f.closers = nil
}

// A Sticky reader repeats its first error, which a look ahead would otherwise use up.
type Sticky struct {
	io.Reader
	Err error
}

func (s *Sticky) Read(data []byte) (n int, err error) {
	if s.Err == nil {
		n, s.Err = s.Reader.Read(data)
	}
	return n, s.Err
}

// failure returns the error that the reader has met, unless that is only its end.
func (s *Sticky) failure() error {
	if errors.Is(s.Err, io.EOF) {
		return nil
	}
	return s.Err
}

// described is a decoder whose errors say what is wrong with the file.
type described struct {
	io.Reader
	name    string
	source  *Sticky
	maxHeld int64
}

func (d described) Read(data []byte) (int, error) {
	n, err := d.Reader.Read(data)
	return n, describe(d.name, d.source, err, d.maxHeld)
}

// describe words a decoder's error. An error of the decoder's source passes unchanged.
func describe(name string, source *Sticky, err error, maxHeld int64) error {
	switch {
	case err == nil:
		return nil
	case source.failure() != nil:
		return source.Err
	case err == io.EOF: //nolint:errorlint // a wrapped one is damage
		return err
	case errors.Is(err, errWindow):
		return option.Errorf("the %s file takes more than %d bytes of memory to decompress: raise --max-file", name, maxHeld)
	case errors.Is(err, io.EOF):
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("the %s file is cut short or damaged: %w", name, err)
}

func noEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
