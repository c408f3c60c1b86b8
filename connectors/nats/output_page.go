package nats

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/varint"
)

const (
	pageSize = 256 << 10
	// headerRoom is the most that a message's headers take, apart from its file's path.
	headerRoom = 448
	// maxSubject leaves room for the rest of the 4,096 bytes that a server allows a protocol line.
	maxSubject = 3072
)

// A message is a NATS message that is waiting to be sent: its subject, its data, and the values of its headers.
type message struct {
	subject, file, data []byte
	line, offset        uint64
	packed              uint64 // the number of records, or 0 for a bare one
	redone              bool

	position uint64 // its number among all that the output has ever sent
}

// size is an upper bound on the bytes that the message takes in a stream.
func (m *message) size() int64 { return int64(len(m.subject) + len(m.file) + len(m.data) + headerRoom) }

// A page is consecutive messages, encoded. A spool is a sequence of pages, each preceded
// by its length.
//
// A message is encoded as its flags, its subject and its file if they differ from the
// previous message's, and then its line, offset, number of packed records and data.
// Numbers and lengths are uvarints.
type page struct {
	data []byte
	counts
}

// counts describe the messages of a page or a spool. bytes counts only their data.
type counts struct{ messages, records, bytes int64 }

// The flags of an encoded message.
const (
	newSubject = 1 << iota
	newFile
	redone
)

// readPage appends the messages of the spool's next page. Later calls do not overwrite them.
func readPage(spool *bufio.Reader, messages []message) ([]message, error) {
	size, err := binary.ReadUvarint(spool)
	if err == nil && size > 1<<30 {
		err = checkpoint.ErrDamaged
	}
	var page varint.Reader
	if err == nil {
		page.Rest = make([]byte, size)
		_, err = io.ReadFull(spool, page.Rest)
	}
	var m message
	for err == nil && len(page.Rest) > 0 {
		flags := page.Uint()
		if flags&newSubject != 0 {
			m.subject = page.Bytes()
		}
		if flags&newFile != 0 {
			m.file = page.Bytes()
		}
		m.redone, m.line, m.offset, m.packed, m.data = flags&redone != 0, page.Uint(), page.Uint(), page.Uint(), page.Bytes()
		messages = append(messages, m)
	}
	if page.Damaged || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = checkpoint.ErrDamaged
	}
	return messages, err
}
