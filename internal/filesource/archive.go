package filesource

import (
	"context"
	"errors"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unpack"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// Each member of an archive has a pass of its own, and the archive has one ledger entry.
// That entry's offset and fingerprint are those of the archive's text: see archiveText. Its
// dialect and line count are those of the member at the offset. For a member that is read
// whole, the offset stays at its start, and the line count is its number of records.

// A membership places a pass in its archive.
type membership[T any] struct {
	archive *pass[T]
	// start is the member's offset in the archive's text.
	start int64
}

// feedMembers sends the pieces of an archive's members, from where its entry says.
func (p *pass[T]) feedMembers(ctx context.Context, source *discover.Stream, send func(piece[T]) error) error {
	text, err := p.reader.observer.openArchive(source, &p.origin)
	if err != nil {
		return err
	}
	if p.entry != nil {
		text.digest = new(frame.Digest)
	}
	sendMember := func(next piece[T]) error {
		next.upTo = source.Reached.Load()
		if text.digest != nil {
			next.archiveRead = new(text.digest.Fingerprint)
		}
		return send(next)
	}
	for !p.unwanted() {
		if err := text.next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		m := p.beginMember(text)
		if m == nil {
			continue
		}
		last, err := m.feedMember(text, sendMember)
		if p.entry != nil && !p.unwanted() {
			text.skipMember()
		}
		// If the archive itself is at fault, the entry has to stay within the member.
		last.pass, last.last, last.err = m, text.archive.Err() == nil && !p.unwanted(), err
		if !last.last {
			last.err, last.section = nil, flow.Section[T]{}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if last.last || last.data != nil {
			if err := sendMember(last); err != nil {
				return err
			}
		}
	}
	return nil
}

// beginMember returns the pass of the text's current member, or nil if there is nothing to read.
func (p *pass[T]) beginMember(text *archiveText) *pass[T] {
	m := &pass[T]{job: &job{File: p.File}, reader: p.reader, member: &membership[T]{p, text.offset}}
	m.framer = frame.Framer[T]{File: &m.origin, MaxRecord: p.framer.MaxRecord}
	text.describe(&m.origin)
	if p.reader.finder.ExcludesMember(text.member.Name) {
		return nil
	}
	m.whole = p.reader.decoder.Whole(&m.origin)
	if p.resumed && text.offset <= p.entry.Offset {
		read := p.entry.Position
		read.Offset -= text.offset
		if _, err := io.CopyN(io.Discard, text, read.Offset); err != nil {
			return nil
		}
		if m.whole != nil {
			m.framer.Records = read.Lines
		} else if read.Offset > 0 {
			m.framer.Position, m.framer.Dialect, m.dialect, m.resumed = read, p.entry.Dialect, p.entry.Dialect, true
		}
	}
	return m
}

func (p *pass[T]) feedMember(text *archiveText, send func(piece[T]) error) (piece[T], error) {
	switch {
	case text.member.Err != nil:
		return piece[T]{}, text.member.Err
	case p.whole != nil:
		return p.feedHeld(text, send)
	}
	return p.feedText(text, func() int64 { return 0 }, send)
}

// file returns the pass that has the ledger entry: that of a member's archive, or else p.
func (p *pass[T]) file() *pass[T] {
	if p.member != nil {
		return p.member.archive
	}
	return p
}

// advance moves an archive's position past a piece of a member, which has been framed and
// has added some records.
func (p *pass[T]) advance(next *piece[T], records int64) {
	m := next.pass
	if p.entry == nil {
		return
	}
	if !m.unrecorded {
		m.unrecorded, p.members = true, append(p.members, m)
	}
	at := m.framer.Position
	at.Offset, at.Records = m.member.start+at.Offset, p.framer.Records+records
	p.framer.Dialect, p.framer.Digest.Fingerprint = m.framer.Dialect, *next.archiveRead
	switch {
	case next.last:
		// Even an empty or failed member counts, so that it is not begun again.
		at = frame.Position{Offset: next.archiveRead.Size + int64(len(memberSeparator)), Records: max(at.Records, 1)}
		p.framer.Dialect = ""
	case m.whole != nil:
		at.Lines = m.framer.Records
	}
	p.framer.Position = at
}

// recordMembers adds to an archive's entry what has become of its members since the last barrier.
func (p *pass[T]) recordMembers(e *ledger.Entry) {
	for _, m := range p.members {
		rejected := m.origin.Rejected()
		p.membersRejected, m.membersRejected, m.unrecorded = p.membersRejected+rejected-m.membersRejected, rejected, false
		if failure := m.origin.Failure(); failure != nil && p.memberFailure == "" {
			p.memberFailure = strings.TrimPrefix(m.origin.Path, p.origin.Path+unpack.Separator) + ": " + failure.Error()
		}
	}
	p.members = nil
	e.Rejected += p.membersRejected
	if p.memberFailure != "" {
		e.Cause = p.memberFailure
		e.Flags |= ledger.RejectedByStep
	}
}

// memberSeparator keeps the end of one member apart from the start of the next.
const memberSeparator = "\n"

// An archiveText is the decoded bytes of an archive's members, one after another. So a log
// that is rotated into a zip file is recognised like one that is compressed. Read stops at
// the end of each member.
type archiveText struct {
	observer
	archive *unpack.Archive
	origin  *flow.File

	member  unpack.Member
	decoded io.Reader // nil before the first member
	offset  int64
	digest  *frame.Digest // unless nil, it is given all bytes
}

func (o observer) openArchive(source *discover.Stream, origin *flow.File) (*archiveText, error) {
	archive, err := source.OpenArchive()
	return &archiveText{observer: o, archive: archive, origin: origin}, err
}

// next moves to the next member, or returns io.EOF.
func (t *archiveText) next() (err error) {
	first := t.decoded == nil
	if !first && t.digest != nil {
		t.skipMember()
	}
	if t.member, err = t.archive.Next(); err != nil {
		return err
	}
	if !first {
		t.count([]byte(memberSeparator))
	}
	t.decoded = &unpack.Sticky{Err: t.member.Err}
	if t.member.Err == nil {
		t.decoded = t.member.File
		if !t.readsWhole(t.origin.Path+unpack.Separator+t.member.Name, t.member.Type) {
			t.decoded, _ = discover.Transcode(t.decoded, t.transcoder, 16)
		}
		t.decoded = &unpack.Sticky{Reader: t.decoded}
	}
	return nil
}

// describe fills in the origin of the current member.
func (t *archiveText) describe(member *flow.File) {
	archive, name := t.origin, unpack.Separator+t.member.Name
	member.Path, member.Order, member.Redone, member.Modified = archive.Path+name, archive.Order, archive.Redone, archive.Modified
	member.Fields = append(discover.FolderFields(path.Dir(t.member.Name)), archive.Fields...)
	if archive.ID != "" {
		member.ID = archive.ID + "." + strconv.FormatInt(t.offset, 10)
	}
	if t.member.Modified.Year() > 1980 { // earlier times stand for none
		member.Modified = t.member.Modified
	}
	if t.member.File != nil {
		member.Type = string(t.member.Type)
	}
}

func (t *archiveText) Read(data []byte) (int, error) {
	n, err := t.decoded.Read(data)
	t.count(data[:n])
	return n, err
}

func (t *archiveText) count(data []byte) {
	t.offset += int64(len(data))
	if t.digest != nil {
		_, _ = t.digest.Write(data)
	}
}

// skipMember reads what is left of the member. An error either is the member's own, or
// shows in the archive's Err.
func (t *archiveText) skipMember() { _, _ = io.Copy(io.Discard, t) }

// joinedText reads all of an archiveText, with the separators.
type joinedText struct{ *archiveText }

func (j joinedText) Read(data []byte) (n int, err error) {
	if len(data) == 0 {
		return 0, nil
	}
	if j.decoded == nil {
		if err := j.next(); err != nil {
			return 0, err
		}
	}
	if n, err = j.archiveText.Read(data); n > 0 || err == nil {
		return n, nil
	}
	if err := j.next(); err != nil {
		return 0, err
	}
	return copy(data, memberSeparator), nil
}
