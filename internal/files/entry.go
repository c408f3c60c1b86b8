package files

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/streamer/streamer/internal/frame"
)

// An entry is what the ledger knows of a file.
type entry struct {
	// key is the file's path. Once another file may have that path, the entry is
	// retired: a NUL and a number are added.
	key string
	// stamp is the version of the file that the rest describes. It is 0 if the file
	// was caught changing.
	stamp uint64
	id    uint64
	// home identifies the file system that held the file.
	home   uint32
	size   int64
	status status
	flags  flags

	frame.Position
	print   frame.Print
	dialect string
	// ladder is kept for a file that changes in place, as a log does.
	ladder frame.Ladder
	// arrival is that of the file, while it is leaving.
	arrival uint64
	// epoch and order are those of the pass that started at the file's first byte.
	epoch, order int64

	rejected int64
	// committed and gone are in Unix milliseconds, or 0.
	committed, gone int64
	cause, movedTo  string
}

type status uint8

const (
	reading status = iota
	holding        // all is read but a last record without an end
	done
	failed
	skipped
)

func (s status) unfinished() bool { return s == reading || s == holding }

type flags uint8

const (
	transcoded flags = 1 << iota // offsets are not those of the stored bytes
	redoing                      // it is being read again on request
	skipping                     // its first size bytes are to be passed over
	spoiled                      // a step rejected it, so records up to the offset may be missing
	archived                     // it can be read once it is restored, which does not change it
	leaving                      // --after was about to remove it, and may have
	laddered                     // the stored form has a ladder
)

func (e *entry) is(flag flags) bool { return e.flags&flag != 0 }

func (e *entry) path() string {
	path, _, _ := strings.Cut(e.key, "\x00")
	return path
}

func (e *entry) retired() bool { return e.path() != e.key }

// rewind forgets what has been read.
func (e *entry) rewind() {
	e.Position, e.print, e.dialect = frame.Position{}, frame.Print{}, ""
	e.status, e.rejected, e.cause = reading, 0, ""
	e.flags &^= transcoded | spoiled
}

// The stored form starts with the fields that are read without decoding the rest.
const (
	stampAt   = 0
	idAt      = 8
	statusAt  = 16
	fixedSize = 47
)

var errDamagedEntry = errors.New("the state's list of files is damaged")

func (e *entry) sums() [6]*uint32 {
	p := &e.print
	return [...]*uint32{&p.All, &p.Lead, &p.Head, &p.Tail, &p.Marks[0], &p.Marks[1]}
}

func (e *entry) numbers() [10]*int64 {
	return [...]*int64{&e.size, &e.Offset, &e.Lines, &e.Records, &e.print.Size, &e.epoch, &e.order, &e.rejected, &e.committed, &e.gone}
}

func (e *entry) appendTo(data []byte, dialect uint64) []byte {
	data = binary.LittleEndian.AppendUint64(data, e.stamp)
	data = binary.LittleEndian.AppendUint64(data, e.id)
	flags := e.flags &^ laddered
	if e.ladder != "" {
		flags |= laddered
	}
	data = append(data, byte(e.status), byte(flags), 0)
	if e.Skipping {
		data[len(data)-1] = 1
	}
	data = binary.LittleEndian.AppendUint32(data, e.home)
	for _, sum := range e.sums() {
		data = binary.LittleEndian.AppendUint32(data, *sum)
	}
	for _, number := range e.numbers() {
		data = binary.AppendUvarint(data, uint64(*number))
	}
	data = binary.AppendUvarint(data, dialect)
	if e.is(leaving) {
		data = binary.AppendUvarint(data, e.arrival)
	}
	if e.ladder != "" {
		data = appendText(data, string(e.ladder))
	}
	return append(appendText(data, e.cause), e.movedTo...)
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendUvarint(data, uint64(len(text))), text...)
}

func decodeEntry(key string, data []byte) (e entry, dialect uint64, err error) {
	if len(data) < fixedSize || status(data[statusAt]) > skipped {
		return e, 0, errDamagedEntry
	}
	e.key, e.stamp, e.id = key, binary.LittleEndian.Uint64(data[stampAt:]), binary.LittleEndian.Uint64(data[idAt:])
	e.status, e.flags, e.Skipping = status(data[statusAt]), flags(data[statusAt+1]), data[statusAt+2] != 0
	e.home = binary.LittleEndian.Uint32(data[statusAt+3:])
	for i, sum := range e.sums() {
		*sum = binary.LittleEndian.Uint32(data[statusAt+7+4*i:])
	}
	data = data[fixedSize:]
	next := func() uint64 {
		number, size := binary.Uvarint(data)
		if size <= 0 {
			err = errDamagedEntry
		}
		data = data[max(size, 0):]
		return number
	}
	for _, number := range e.numbers() {
		*number = int64(next())
	}
	nextText := func() string {
		size := next()
		if size > uint64(len(data)) {
			size, err = 0, errDamagedEntry
		}
		text := string(data[:size])
		data = data[size:]
		return text
	}
	if dialect = next(); e.is(leaving) {
		e.arrival = next()
	}
	if e.is(laddered) {
		e.ladder = frame.Ladder(nextText())
	}
	e.cause = nextText()
	e.movedTo = string(data)
	return e, dialect, err
}
