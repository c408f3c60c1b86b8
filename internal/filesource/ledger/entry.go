package ledger

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/filesource/frame"
)

// An Entry is what the ledger knows of a file.
type Entry struct {
	// Key is the file's path. Once another file may have that path, the entry is
	// retired: a NUL and a number are added.
	Key string
	// Version is the version of the file that the rest describes. It is 0 if the file
	// was caught changing.
	Version uint64
	ID      uint64
	// FileSystem identifies the file system that held the file.
	FileSystem uint32
	Size       int64
	Status     Status
	Flags      Flags
	// Packed says that the file's content has shown it to be compressed, an archive or
	// Parquet, which its name may not say.
	Packed bool

	frame.Position
	Fingerprint frame.Fingerprint
	Dialect     string
	// Prefixes are kept only for a file that changes in place, as a log does.
	Prefixes frame.PrefixChecksums
	// Delivery tells the file from a later one at its path. It is kept only with the flag Removing.
	Delivery uint64
	// Epoch and Order identify the reading that started at the file's first byte.
	Epoch, Order int64

	Rejected int64
	// Committed is when a checkpoint last read from the file, and Gone is when the file
	// was found missing. Both are in Unix milliseconds, or 0.
	Committed, Gone int64
	// Cause is why the file failed, and MovedTo is where --after put it.
	Cause, MovedTo string
}

// Status says how far a file has got.
type Status uint8

// The statuses are stored by their numbers.
const (
	Reading Status = iota
	Partial        // it is read up to an unfinished record or a hole
	Done
	Failed
	Skipped
)

// Unfinished reports whether more is to be read, even if the file does not change.
func (s Status) Unfinished() bool { return s == Reading || s == Partial }

// Flags are further facts about a file.
type Flags uint8

// The flags are stored by their numbers.
const (
	Transcoded     Flags = 1 << iota // offsets are not those of the stored bytes
	Redoing                          // it is being read again on request
	SkippedAtStart                   // its first Size bytes are skipped, for --start end
	RejectedByStep                   // a step rejected it, so records up to the offset may be missing
	Inaccessible                     // it is archived or denied, and may become readable without changing
	Removing                         // --after was about to remove it, and may have
	hasPrefixes                      // the stored form includes Prefixes
	Unverified                       // it has grown, and its consumed bytes have yet to be compared in full
)

// Is reports whether any of some flags is set.
func (e *Entry) Is(flag Flags) bool { return e.Flags&flag != 0 }

// Path is where the file is, or was.
func (e *Entry) Path() string { return PathOf(e.Key) }

// PathOf returns the path in an entry's key.
func PathOf(key string) string {
	path, _, _ := strings.Cut(key, "\x00")
	return path
}

// Retired reports whether another file may have the entry's path.
func (e *Entry) Retired() bool { return e.Path() != e.Key }

// Quarantined reports whether --after has renamed the file to MovedTo, where it is still watched.
func (e *Entry) Quarantined() bool {
	return e.Is(Removing) && e.ID != 0 && e.MovedTo != "" && e.Retired()
}

// Rewind forgets what has been read.
func (e *Entry) Rewind() {
	e.Position, e.Fingerprint, e.Dialect = frame.Position{}, frame.Fingerprint{}, ""
	e.Status, e.Rejected, e.Cause, e.Packed = Reading, 0, "", false
	e.Flags &^= Transcoded | RejectedByStep | Unverified
}

// The stored form starts with the fields that are read without decoding the rest.
const (
	versionAt = 0
	idAt      = 8
	statusAt  = 16
	fixedSize = 47
)

// These are in the byte after the flags.
const inRejectedLineBit, packedBit = 1, 2

var errDamagedEntry = errors.New("the state's list of files is damaged")

func (e *Entry) sums() [6]*uint32 {
	p := &e.Fingerprint
	return [...]*uint32{&p.All, &p.Lead, &p.Head, &p.Tail, &p.Marks[0], &p.Marks[1]}
}

func (e *Entry) numbers() [10]*int64 {
	return [...]*int64{&e.Size, &e.Offset, &e.Lines, &e.Records, &e.Fingerprint.Size, &e.Epoch, &e.Order, &e.Rejected, &e.Committed, &e.Gone}
}

func (e *Entry) appendTo(data []byte, dialect uint64) []byte {
	data = binary.LittleEndian.AppendUint64(data, e.Version)
	data = binary.LittleEndian.AppendUint64(data, e.ID)
	flags := e.Flags &^ hasPrefixes
	if e.Prefixes != "" {
		flags |= hasPrefixes
	}
	data = append(data, byte(e.Status), byte(flags), 0)
	if e.InRejectedLine {
		data[len(data)-1] = inRejectedLineBit
	}
	if e.Packed {
		data[len(data)-1] |= packedBit
	}
	data = binary.LittleEndian.AppendUint32(data, e.FileSystem)
	for _, sum := range e.sums() {
		data = binary.LittleEndian.AppendUint32(data, *sum)
	}
	for _, number := range e.numbers() {
		data = binary.AppendUvarint(data, uint64(*number))
	}
	data = binary.AppendUvarint(data, dialect)
	if e.Is(Removing) {
		data = binary.AppendUvarint(data, e.Delivery)
	}
	if e.Prefixes != "" {
		data = varint.AppendSized(data, string(e.Prefixes))
	}
	return append(varint.AppendSized(data, e.Cause), e.MovedTo...)
}

func decodeEntry(key string, data []byte) (e Entry, dialect uint64, err error) {
	if len(data) < fixedSize || Status(data[statusAt]) > Skipped {
		return e, 0, errDamagedEntry
	}
	e.Key, e.Version, e.ID = key, binary.LittleEndian.Uint64(data[versionAt:]), binary.LittleEndian.Uint64(data[idAt:])
	e.Status, e.Flags = Status(data[statusAt]), Flags(data[statusAt+1])
	e.InRejectedLine, e.Packed = data[statusAt+2]&inRejectedLineBit != 0, data[statusAt+2]&packedBit != 0
	e.FileSystem = binary.LittleEndian.Uint32(data[statusAt+3:])
	for i, sum := range e.sums() {
		*sum = binary.LittleEndian.Uint32(data[statusAt+7+4*i:])
	}
	r := varint.Reader{Rest: data[fixedSize:]}
	for _, number := range e.numbers() {
		*number = int64(r.Uint())
	}
	dialect = r.Uint()
	if e.Is(Removing) {
		e.Delivery = r.Uint()
	}
	if e.Is(hasPrefixes) {
		e.Prefixes = frame.PrefixChecksums(r.Bytes())
	}
	e.Cause = string(r.Bytes())
	e.MovedTo = string(r.Rest)
	if r.Damaged {
		err = errDamagedEntry
	}
	return e, dialect, err
}
