package unpack

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/klauspost/compress/zip"

	"github.com/streamer/streamer/internal/base/option"
)

var (
	errOffice    = option.Error("this is a spreadsheet or another Office document, not text: save it as CSV, or leave it out with --exclude")
	errEncrypted = errors.New("the member is encrypted: unpack it first")
	errOverlap   = errors.New("the zip file is damaged: its members overlap")
)

// zipMethods are the compressions beyond store and deflate, by their numbers.
var zipMethods = map[uint16]*compression{12: &bzip2Data, 93: &zstdData, 95: &xzData}

func zipEntries(f *File, stored io.ReaderAt) (func() (entry, error), error) {
	size := f.options.Size
	if stored == nil || f.Compressed {
		held, err := Hold(f, f.options.MaxHeld)
		if err != nil {
			return nil, err
		}
		stored, size = bytes.NewReader(held), int64(len(held))
	} else {
		stored = &readAhead{source: stored, size: size}
	}
	source := &stickyAt{ReaderAt: stored}
	archive, err := zip.NewReader(source, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return nil, describe("zip", &source.Sticky, noEOF(err), 0)
	}
	if err := checkZip(archive.File, size); err != nil {
		return nil, err
	}
	for method, how := range zipMethods {
		archive.RegisterDecompressor(method, func(r io.Reader) io.ReadCloser {
			decompressed, err := how.open(bufio.NewReader(r), f.options.MaxHeld)
			return io.NopCloser(&Sticky{decompressed, err})
		})
	}
	rest, previous := archive.File, io.NopCloser(nil)
	return func() (entry, error) {
		_ = previous.Close() // this only recycles its decompressor
		previous = io.NopCloser(nil)
		if len(rest) == 0 {
			return entry{}, io.EOF
		}
		member := rest[0]
		rest = rest[1:]
		const encrypted = 1
		if member.Mode()&(fs.ModeDir|fs.ModeSymlink) != 0 { // what was zipped from a pipe has a pipe's mode
			return entry{name: member.Name}, nil
		} else if member.Flags&encrypted != 0 {
			return entry{name: member.Name, err: errEncrypted}, nil
		}
		content, err := member.Open()
		if errors.Is(err, zip.ErrAlgorithm) {
			return entry{name: member.Name, err: fmt.Errorf("the member is compressed by method %d, which is not read: unpack it first", member.Method)}, nil
		} else if err != nil {
			return entry{}, describe("zip", &source.Sticky, noEOF(err), 0)
		}
		previous = content
		return entry{name: member.Name, modified: member.Modified, content: described{content, "zip", &source.Sticky, f.options.MaxHeld}}, nil
	}, nil
}

// checkZip refuses the documents that are stored as zip files, and the bombs whose members
// share their bytes.
func checkZip(members []*zip.File, size int64) error {
	if len(members) > MaxMembers {
		return errTooManyMembers
	}
	left := uint64(size)
	for _, member := range members {
		if slices.Contains([]string{"[Content_Types].xml", "mimetype", "Index/Document.iwa"}, member.Name) {
			return errOffice
		}
		if member.CompressedSize64 > left {
			return errOverlap
		}
		left -= member.CompressedSize64
	}
	return nil
}

// Hold reads all of a file that has to be in memory.
func Hold(content io.Reader, limit int64) ([]byte, error) {
	var held bytes.Buffer
	_, err := CopyAtMost(&held, content, limit)
	return held.Bytes(), err
}

// CopyAtMost copies a file that is read whole, and fails if it has more than limit bytes.
func CopyAtMost(to io.Writer, content io.Reader, limit int64) (int64, error) {
	size, err := io.Copy(to, io.LimitReader(content, limit+1))
	if size > limit {
		return 0, option.Errorf("the file has more than %d bytes, the limit for one that is read whole: raise --max-file", limit)
	}
	return size, err
}

// stickyAt notes the errors of a stored file, which are not to be taken for damage.
type stickyAt struct {
	io.ReaderAt
	Sticky
}

func (s *stickyAt) ReadAt(data []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := s.ReaderAt.ReadAt(data, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		s.Err = err
	}
	return n, err
}

// readAhead turns the small reads of a zip reader into large ones, as a remote store needs.
type readAhead struct {
	source      io.ReaderAt
	size, start int64
	window      []byte
}

func (r *readAhead) ReadAt(data []byte, offset int64) (n int, err error) {
	const windowSize = 2 << 20
	for n < len(data) {
		at := offset + int64(n)
		if at >= r.size {
			return n, io.EOF
		}
		if at < r.start || at >= r.start+int64(len(r.window)) {
			r.start = at - at%windowSize
			size := int(min(windowSize, r.size-r.start))
			r.window = slices.Grow(r.window[:0], size)[:size]
			if got, err := r.source.ReadAt(r.window, r.start); got < size {
				r.window = r.window[:0]
				return n, err
			}
		}
		n += copy(data[n:], r.window[at-r.start:])
	}
	return n, nil
}
