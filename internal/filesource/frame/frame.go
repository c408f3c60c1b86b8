// Package frame finds the records of a file that is read in pieces, in parallel.
//
// Each piece is scanned on its own, from a guess at where its first record
// starts. A Framer then takes the pieces in order and confirms each guess by
// scanning the seam: the bytes between the previous piece's last record and the guess.
package frame

import (
	"bytes"
	"math"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/stored"
)

const (
	// eagerCarry is the size up to which the carry, the bytes left over from earlier pieces,
	// is scanned again with every piece. A larger one must double first, which keeps a long
	// record linear.
	eagerCarry = 256 << 10
	// runsAtOnce is how many runs are framed for each piece while the framer is behind.
	runsAtOnce = 8
	// maxQuoted is how much of an oversize record its reject keeps.
	maxQuoted = 64 << 10
)

var errContinued = option.Error("the file's last record was read as finished and has been continued since: " +
	"this is its remainder; raise --settle and --stall if the writer pauses in the middle of records")

// A Position is how far a file has been framed.
type Position struct {
	// Offset, Lines and Records count what precedes the next record. A last record that
	// was emitted without its line end counts only in Records and in the fingerprint.
	Offset, Lines, Records int64
	// InRejectedLine says that Offset lies within a line that was rejected.
	InRejectedLine bool
}

// A Piece is consecutive bytes of a file, scanned from a guess.
type Piece[T any] struct {
	scanner flow.Scanner[T]
	dialect string
	data    []byte
	seams   *[]byte
	guess   int // -1 if there is none
	run     flow.Run[T]
	sum     uint32
}

// Scan does the part of the work that needs no other piece. aligned says that data
// is expected to start with a record, and fingerprinting that its Framer keeps a fingerprint.
// The piece's seam will be appended to seams, which must last as long as data.
func Scan[T any](scanner flow.Scanner[T], dialect string, data []byte, seams *[]byte, aligned, fingerprinting bool) Piece[T] {
	piece := Piece[T]{scanner: scanner, dialect: dialect, data: data, seams: seams, guess: -1}
	switch {
	case len(data) == 0:
	case aligned:
		piece.guess = 0
	default:
		piece.guess = scanner.Guess(dialect, data)
	}
	if piece.guess >= 0 {
		piece.run = scanner.Scan(dialect, data[piece.guess:], flow.MoreFollows)
		if fingerprinting {
			piece.sum = stored.Checksum(data[piece.guess:][:piece.run.Bytes])
		}
	}
	return piece
}

// A Span is a run of records whose place in their file is confirmed.
type Span[T any] struct {
	At     flow.Origin
	Decode func(at flow.Origin, out *flow.Batch[T])
}

// Output gathers what framers find.
type Output[T any] struct {
	Spans   []Span[T]
	Rejects []flow.Reject
}

// A Framer puts the pieces of one file together.
type Framer[T any] struct {
	File      *flow.File
	Dialect   string
	MaxRecord int
	Position
	// Fingerprinting has Digest follow the bytes that are consumed.
	Fingerprinting bool
	Digest         Digest

	carry   []byte // what follows Offset
	spare   []byte // holds the carry from one seam to the next, while no run points into it
	retryAt int    // the size at which the carry is next worth scanning
	behind  bool   // the carry holds many complete records, which an oversize one has held up
}

// ResumeFrom returns where reading starts for a file that was framed up to a
// position: early enough to see the tail of its fingerprint again.
func ResumeFrom(position Position, seen Fingerprint) int64 {
	return min(position.Offset, max(0, seen.Size-TailSize))
}

// Resume is given the file's bytes from ResumeFrom on, and reports whether they
// hold the tail of the fingerprint.
func (f *Framer[T]) Resume(data []byte) bool {
	known := f.Digest.Size - ResumeFrom(f.Position, f.Digest.Fingerprint)
	if int64(len(data)) < known {
		return false
	}
	f.Digest.tail = bytes.Clone(Last(data[:known], TailSize))
	return stored.Checksum(f.Digest.tail) == f.Digest.Tail
}

// Skip consumes bytes without emitting them.
func (f *Framer[T]) Skip(data []byte, lines int) {
	f.digest(data)
	f.Offset += int64(len(data))
	f.Lines += int64(lines)
}

// SkipHole consumes some NUL bytes.
func (f *Framer[T]) SkipHole(size int64) {
	zeros := make([]byte, min(size, eagerCarry))
	for ; size > 0; size -= int64(len(zeros)) {
		f.Skip(zeros[:min(size, int64(len(zeros)))], 0)
	}
}

// EndsMidLine reports whether the Pending bytes end without a line end.
func (f *Framer[T]) EndsMidLine() bool { return lineEnd(Last(f.carry, 1)) == 1 }

// Malformed reports whether Finish would make a bad record of the Pending bytes.
func (f *Framer[T]) Malformed(scanner flow.Scanner[T]) bool {
	if f.InRejectedLine || f.emittedEarly() > 0 {
		return false
	}
	var trial flow.Batch[T]
	if run := scanner.Scan(f.Dialect, f.carry, flow.AtEOF); run.Records > 0 && !run.Closed {
		run.Decode(flow.Origin{File: &flow.File{Path: f.File.Path, Fields: f.File.Fields}}, &trial)
	}
	return len(trial.Rejects) > 0
}

// Pending reports whether bytes are held back until their record's end arrives.
func (f *Framer[T]) Pending() bool { return len(f.carry) > f.emittedEarly() }

// Add takes the file's next piece.
func (f *Framer[T]) Add(piece Piece[T], out *Output[T]) {
	data := piece.data
	usable := piece.run.Records > 0 && piece.run.Dialect == "" && piece.dialect == f.Dialect
	if usable && !f.InRejectedLine && !f.behind && f.emittedEarly() == 0 && f.closeSeam(piece, out) {
		data = data[piece.guess:]
		f.emit(piece.run, out)
		if f.Fingerprinting {
			f.Digest.writeSummed(data[:piece.run.Bytes], piece.sum)
		}
		f.Offset, f.Lines = f.Offset+int64(piece.run.Bytes), f.Lines+int64(piece.run.Lines)
		f.spare = append(f.spare[:0], data[piece.run.Bytes:]...)
		f.carry, f.retryAt = f.spare, 0
		if len(f.carry) <= f.MaxRecord {
			return
		}
		data = nil
	}
	f.spare = nil
	if f.InRejectedLine && len(f.carry) == 0 {
		end := lineEnd(data)
		f.Skip(data[:end], 0)
		data = data[end:]
	}
	f.extendCarry(data)
	if len(f.carry) >= f.retryAt {
		f.drain(piece.scanner, out, runsAtOnce)
	}
}

// closeSeam consumes the carry and what precedes a piece's guess, if they are whole
// records. A long carry is left to drain, which needs no copy of it.
func (f *Framer[T]) closeSeam(piece Piece[T], out *Output[T]) bool {
	size := len(f.carry) + piece.guess
	if size < f.retryAt || len(f.carry) > eagerCarry {
		return false
	}
	if size == 0 {
		return true
	}
	*piece.seams = append(append(*piece.seams, f.carry...), piece.data[:piece.guess]...)
	seam := Last(*piece.seams, size)
	run := piece.scanner.Scan(f.Dialect, seam, flow.AtBoundary)
	if run.Bytes < size || run.Dialect != "" {
		return false
	}
	f.emit(run, out)
	f.Skip(seam, run.Lines)
	return true
}

// Flush frames every complete record. Call it after the last piece.
func (f *Framer[T]) Flush(scanner flow.Scanner[T], out *Output[T]) {
	f.spare = nil
	if f.retryAt > 0 {
		f.drain(scanner, out, math.MaxInt32)
	}
	if f.Records == 0 && len(f.carry) == 0 && f.Dialect != "" {
		// A file with only a header still shows its columns.
		out.Spans = append(out.Spans, Span[T]{f.origin(), scanner.Scan(f.Dialect, nil, flow.AtEOF).Decode})
	}
}

// Finish takes what is Pending as the end of a finished file.
func (f *Framer[T]) Finish(scanner flow.Scanner[T], out *Output[T]) {
	if f.InRejectedLine {
		f.digest(f.carry)
		return
	}
	run := scanner.Scan(f.Dialect, f.carry, flow.AtEOF)
	if f.emittedEarly() > 0 {
		f.rejectRemainder(len(f.carry), out)
	} else {
		f.emit(run, out)
	}
	if run.Records == 1 && !run.Closed {
		f.digest(f.carry) // Offset stays, so that a later continuation is not taken for a new record.
	} else {
		f.consume(len(f.carry), run.Lines)
	}
}

func (f *Framer[T]) origin() flow.Origin {
	return flow.Origin{File: f.File, Line: f.Lines + 1, Offset: f.Offset}
}

func (f *Framer[T]) emit(run flow.Run[T], out *Output[T]) {
	if run.Dialect != "" {
		f.Dialect = run.Dialect
	}
	if run.Records > 0 {
		out.Spans = append(out.Spans, Span[T]{f.origin(), run.Decode})
		f.Records += int64(run.Records)
	}
}

func (f *Framer[T]) reject(at int, record []byte, out *Output[T], cause error) {
	origin := f.origin()
	origin.Offset += int64(at)
	out.Rejects = append(out.Rejects, flow.Reject{Origin: origin, Cause: cause, Record: bytes.Clone(record)})
}

func (f *Framer[T]) consume(size, lines int) {
	f.Skip(f.carry[:size], lines)
	f.carry = f.carry[size:]
}

// digest adds data, which starts at Offset, to the fingerprint.
func (f *Framer[T]) digest(data []byte) {
	if f.Fingerprinting {
		_, _ = f.Digest.Write(data[min(f.emittedEarly(), len(data)):])
	}
}
