package unpack

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
)

// Separator stands between an archive's name and that of a member, as in Java.
const Separator = "!/"

var errTooManyMembers = fmt.Errorf("the archive has more than %d members: unpack it first", MaxMembers)

// A Member is a file in an archive. It can be read until the next one is asked for.
type Member struct {
	// File is nil if Err is set.
	*File
	// Name is its path in the archive, after the names of any inner archives.
	Name     string
	Modified time.Time
	// Err is why this member cannot be read, although the others may.
	Err error
}

// An Archive reads the members of an archive in their order. Those of an archive within
// it take that one's place.
type Archive struct {
	// levels are the archives that are open, the outermost first.
	levels  []*level
	current *File
	members int
	err     error
}

// A level is one archive.
type level struct {
	*File
	prefix string
	// next returns io.EOF after the last entry.
	next func() (entry, error)
	// reading is the entry that next has returned last.
	reading *Sticky
}

// An entry is a member as its archive holds it. A folder or the like has only a name.
type entry struct {
	name     string
	modified time.Time
	content  io.Reader
	err      error
}

// OpenArchive returns the members of a file whose Type is an archive's. stored, unless
// nil, has the file's Options.Size stored bytes, which saves holding a zip archive in memory.
func (f *File) OpenArchive(stored io.ReaderAt) (*Archive, error) {
	a := new(Archive)
	return a, a.enter(f, "", stored)
}

func (a *Archive) enter(f *File, prefix string, stored io.ReaderAt) (err error) {
	l := &level{File: f, prefix: prefix}
	if f.Type == Tar {
		l.next = tarEntries(f)
	} else if l.next, err = zipEntries(f, stored); err != nil {
		return err
	}
	a.levels = append(a.levels, l)
	return nil
}

// Next returns the next member, or io.EOF. After any other error the rest of the archive
// is lost.
func (a *Archive) Next() (Member, error) {
	a.closeCurrent()
	for a.Err() == nil && len(a.levels) > 0 {
		l := a.levels[len(a.levels)-1]
		e, err := l.next()
		if errors.Is(err, io.EOF) {
			l.Close()
			a.levels = a.levels[:len(a.levels)-1]
			continue
		}
		a.members++
		if err == nil && a.members > MaxMembers {
			err = errTooManyMembers
		}
		if err != nil {
			a.err = err
			break
		}
		name := path.Clean("/" + strings.ReplaceAll(strings.ToValidUTF8(e.name, "\ufffd"), `\`, "/"))[1:]
		if e.content == nil && e.err == nil || isMetadata(name) {
			continue
		}
		if m, isFile := a.open(l, name, e); isFile && a.Err() == nil {
			return m, nil
		}
	}
	if err := a.Err(); err != nil {
		return Member{}, err
	}
	return Member{}, io.EOF
}

// open returns an entry as a member, or enters it if it is an archive.
func (a *Archive) open(l *level, name string, e entry) (m Member, isFile bool) {
	m = Member{Name: l.prefix + name, Modified: e.modified, Err: e.err}
	if e.err != nil {
		return m, true
	}
	l.reading = &Sticky{Reader: e.content}
	m.File, m.Err = open(name, l.reading, Options{MaxHeld: l.options.MaxHeld}, l.depth)
	if m.Err == nil && m.Type.IsArchive() {
		m.Err = a.enter(m.File, m.Name+Separator, nil)
		if m.Err == nil {
			return m, false
		}
		m.Close()
		m.File = nil
	}
	if errors.Is(m.Err, errTooDeep) || errors.Is(m.Err, errTooManyMembers) {
		a.err = m.Err
	}
	a.current = m.File
	return m, true
}

// Err returns the error that has ended the archive, if any. It tells whether a failed read
// of a member is the fault of that member alone.
func (a *Archive) Err() error {
	for _, l := range a.levels {
		if a.err == nil && l.reading != nil {
			a.err = l.reading.failure()
		}
	}
	return a.err
}

func (a *Archive) closeCurrent() {
	if a.current != nil {
		a.current.Close()
		a.current = nil
	}
}

// Close frees the decompressors.
func (a *Archive) Close() {
	a.closeCurrent()
	for _, l := range slices.Backward(a.levels) {
		l.Close()
	}
}

// isMetadata reports whether a member is what a file manager or Hadoop leaves beside the data.
func isMetadata(name string) bool {
	base := path.Base(name)
	return strings.HasPrefix(base, ".") || strings.HasPrefix(name, "__MACOSX/") || strings.Contains("/"+name, "/_temporary/") ||
		slices.Contains([]string{"_SUCCESS", "_metadata", "_common_metadata", "Thumbs.db", "desktop.ini"}, base) ||
		strings.HasPrefix(base, "_started_") || strings.HasPrefix(base, "_committed_")
}

func tarEntries(f *File) func() (entry, error) {
	source := &Sticky{Reader: f}
	archive := tar.NewReader(source)
	return func() (entry, error) {
		header, err := archive.Next()
		// Archives may follow each other, and a compression's checksum comes after the padding.
		for errors.Is(err, io.EOF) && source.Err == nil {
			archive = tar.NewReader(afterPadding(source))
			header, err = archive.Next()
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return entry{}, describe("tar", source, err, 0)
		}
		e := entry{name: header.Name, modified: header.ModTime}
		switch header.Typeflag {
		case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
			e.content = described{archive, "tar", source, 0}
		case tar.TypeLink:
			e.err = fmt.Errorf("the member is a hard link to %q, and has no bytes of its own: make the archive with tar --hard-dereference", header.Linkname)
		}
		return e, nil
	}
}

// afterPadding skips the blocks of zeros that follow a tar archive.
func afterPadding(source io.Reader) io.Reader {
	block := make([]byte, 512)
	for {
		n, err := io.ReadFull(source, block)
		if err != nil || strings.Trim(string(block), "\x00") != "" {
			return io.MultiReader(strings.NewReader(strings.TrimLeft(string(block[:n]), "\x00")), source)
		}
	}
}
