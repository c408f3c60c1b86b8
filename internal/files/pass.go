package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/frame"
	"github.com/streamer/streamer/internal/volume"
)

// headSize is how much of a file its decoder is first shown.
const headSize = 64 << 10

// errUnfinished ends a pass over a file that has too little in it to be understood.
var errUnfinished = errors.New("the file is unfinished")

// A pass is one reading of a file, from where its entry says to its listed size.
type pass[T any] struct {
	*job
	reader *reader[T]
	origin flow.File
	whole  flow.WholeReader[T]
	pieces chan piece[T] // nil unless a goroutine feeds it
	halted atomic.Bool   // the frame step wants no more

	content volume.Content
	users   atomic.Int32 // of content

	// These are set before the first piece reaches the frame step, and are then its own.
	framer     frame.Framer[T]
	resumed    bool
	transcoded bool

	// These belong to the frame step.
	overlap  []byte // how the previous piece ended
	reached  int64
	status   status
	failure  error
	unbooked bool
}

// A piece is a part of a file on its way through the source's steps.
type piece[T any] struct {
	*pass[T]
	// data is nil until the size bytes at offset have been read.
	data   []byte
	offset int64
	size   int
	buffer *[pieceSize]byte // under data, if that is to be recycled
	// known is how many of data's first bytes are no new records: the file's head,
	// or what was read before and shows that this is still the same file.
	known, headLines int
	// upTo is how many stored bytes have been read with it.
	upTo        int64
	first, last bool
	err         error

	scanner flow.Scanner[T]
	scanned frame.Piece[T]
	section flow.Section[T]
}

var buffers = sync.Pool{New: func() any { return new([pieceSize]byte) }}

func (r *reader[T]) begin(j *job) *pass[T] {
	p := &pass[T]{job: j, reader: r, reached: j.stored()}
	path := j.Path
	p.framer = frame.Framer[T]{File: &p.origin, MaxRecord: r.decoder.MaxRecord()}
	if e := j.entry; e != nil {
		path, p.resumed, p.transcoded, p.origin.Redone = e.path(), e.Records > 0, e.is(transcoded), e.is(redoing)
		p.framer.Summed, p.framer.Position, p.framer.Digest.Print, p.framer.Dialect = true, e.Position, e.print, e.dialect
	}
	folder, _ := split(path)
	p.origin.Path, p.origin.Fields, p.origin.Order = j.root.name(path), j.root.fields(folder), r.stage.Pipeline().NextFileOrder()
	if e := j.entry; e != nil {
		if !p.resumed {
			e.epoch, e.order = int64(r.stage.Pipeline().Store().Owner().Epoch), int64(p.origin.Order)
		}
		p.origin.ID = strconv.FormatInt(e.epoch, 10) + "." + strconv.FormatInt(e.order, 10)
	}
	p.whole = r.decoder.Whole(&p.origin)
	return p
}

// direct reports whether the workers can read the file's pieces themselves.
func (p *pass[T]) direct() bool {
	return p.job.err != nil || p.whole == nil && p.Kind == volume.File && !p.root.remote() && !p.transcoded && compression(p.Path) == ""
}

// finished reports whether the file's listed size is its end.
func (p *pass[T]) finished() bool { return p.settled && p.reader.idle(&p.file) }

func (p *pass[T]) unwanted() bool { return p.halted.Load() || p.origin.Failure() != nil }

// resume returns where reading starts, and where it has to reach for the first
// piece to show that the file is the same.
func (p *pass[T]) resume() (from, upTo int64) {
	if !p.resumed {
		return 0, 0
	}
	return frame.ResumeFrom(p.entry.Position, p.entry.print), p.entry.print.Size
}

// feed sends the file's pieces, of which the last may carry an error. It fails only
// if the run is ending.
func (p *pass[T]) feed(ctx context.Context, send func(piece[T]) error) error {
	var last piece[T]
	err := flow.Guard(func() (err error) {
		switch {
		case p.job.err != nil:
			return p.job.err
		case p.whole != nil:
			return p.feedSections(ctx, send)
		case p.direct():
			last, err = p.feedRanges(ctx, send)
		default:
			last, err = p.feedStream(ctx, send)
		}
		return err
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	last.pass, last.last, last.err = p, true, err
	return send(last)
}

// feedRanges sends pieces for the workers to read, and returns the last. A small
// file is opened and inspected by its worker too.
func (p *pass[T]) feedRanges(ctx context.Context, send func(piece[T]) error) (piece[T], error) {
	from, known := p.resume()
	next := piece[T]{pass: p, first: true, offset: from, upTo: min(p.Size, known+pieceSize)}
	if p.resumed {
		next.known = int(p.entry.Offset - from)
	}
	if next.size = int(next.upTo - from); next.upTo == p.Size {
		return next, nil
	}
	if err := p.open(ctx); err != nil {
		return piece[T]{}, err
	}
	if !p.resumed {
		next.data = make([]byte, headSize)
		if err := readAt(p.content, next.data, 0); err != nil {
			return piece[T]{}, err
		}
		if p.reader.transcoder(next.data) != nil {
			return p.feedStream(ctx, send)
		}
		rest := io.NewSectionReader(p.content, headSize, p.Size-headSize)
		if _, err := p.inspect(&next, rest, nil); err != nil {
			return piece[T]{}, err
		}
		next.size, next.upTo = len(next.data), int64(len(next.data))
	}
	for next.upTo < p.Size && !p.unwanted() {
		if err := send(next); err != nil {
			return piece[T]{}, err
		}
		next = piece[T]{pass: p, offset: next.upTo, upTo: min(p.Size, next.upTo+pieceSize)}
		if p.entry != nil {
			next.known = frame.TailSize
			next.offset -= frame.TailSize
		}
		next.size = int(next.upTo - next.offset)
	}
	return next, nil
}

// feedStream sends pieces that carry their bytes, and returns the last.
func (p *pass[T]) feedStream(ctx context.Context, send func(piece[T]) error) (piece[T], error) {
	from, known := p.resume()
	seek := int64(0)
	if !p.transcoded && compression(p.Path) == "" {
		seek = from
	}
	source, err := p.reader.openStream(ctx, &p.file, seek)
	if err != nil {
		return piece[T]{}, err
	}
	defer source.close()
	if p.Kind == volume.Stream {
		source.transcode(p.reader.transcoder, headSize)
	} else if seek == 0 {
		source.transcode(p.reader.transcoder, 16)
	}
	p.transcoded = source.transcoded
	if _, err := io.CopyN(io.Discard, cancellable{ctx, source}, from-seek); errors.Is(err, io.EOF) {
		return piece[T]{}, volume.ErrChanged
	} else if err != nil {
		return piece[T]{}, err
	}

	next, end := p.fill(source, int(known-from))
	if next.first = true; p.resumed {
		next.known = int(p.entry.Offset - from)
	} else if end, err = p.inspect(&next, source, end); err != nil {
		return piece[T]{}, err
	}
	for next.upTo = source.reached.Load(); end == nil && !p.unwanted(); next.upTo = source.reached.Load() {
		if err := send(next); err != nil {
			return piece[T]{}, err
		}
		next, end = p.fill(source, 0)
	}
	if errors.Is(end, io.EOF) {
		end = nil
	}
	return next, end
}

// fill reads a piece of at least the given size, or of what is left. end is what
// stopped it short.
func (p *pass[T]) fill(source io.Reader, least int) (next piece[T], end error) {
	next.pass = p
	if least > pieceSize {
		next.data, end = p.extend(nil, source, least)
		return next, end
	}
	next.buffer = buffers.Get().(*[pieceSize]byte)
	if next.data, end = p.extend(next.buffer[:0], source, pieceSize); len(next.data) < pieceSize/2 {
		next.data = append([]byte{}, next.data...)
		buffers.Put(next.buffer)
		next.buffer = nil
	}
	return next, end
}

// extend reads until data has a size. From a pipe it takes what is at hand.
func (p *pass[T]) extend(data []byte, source io.Reader, size int) (_ []byte, end error) {
	data = slices.Grow(data, size-len(data))
	for had := len(data); end == nil && len(data) < size && (len(data) == had || p.Kind != volume.Stream); {
		var n int
		n, end = source.Read(data[len(data):size])
		data = data[:len(data)+n]
	}
	return data, end
}

// inspect has the decoder decide how the file is read, and extends the first piece
// from rest as far as that takes. end is what has ended rest, if anything.
func (p *pass[T]) inspect(first *piece[T], rest io.Reader, end error) (_, err error) {
	decoder := p.reader.decoder
	for size := headSize; ; {
		shown, follows := first.data[:min(size, len(first.data))], flow.MoreFollows
		all := len(shown) == len(first.data)
		if all && errors.Is(end, io.EOF) && p.finished() {
			follows = flow.AtEOF
		}
		head, err := decoder.Inspect(&p.origin, shown, follows)
		switch {
		case err == nil:
			p.framer.Dialect, first.known, first.headLines = head.Dialect, head.Bytes, head.Lines
			return end, nil
		case !errors.Is(err, flow.ErrShortHead):
			return end, err
		case all && errors.Is(end, io.EOF):
			return end, errUnfinished
		case all && end != nil:
			return end, end
		case len(shown) > decoder.MaxRecord():
			return end, fmt.Errorf("the first record does not end within %d bytes: check --format, or raise --max-record", decoder.MaxRecord())
		}
		if size = max(size, 2*len(shown)); all {
			first.data, end = p.extend(first.data, rest, size)
		}
	}
}

// inspectSmall is for a piece that is a whole file.
func (p *pass[T]) inspectSmall(only *piece[T]) error {
	end := io.EOF
	if decode := p.reader.transcoder(only.data); decode != nil {
		var err error
		p.transcoded = true
		if only.data, err = io.ReadAll(decode(bytes.NewReader(only.data))); err != nil {
			end = err
		}
	}
	if _, err := p.inspect(only, nil, end); err != nil {
		only.data = nil
		return err
	}
	if errors.Is(end, io.EOF) {
		return nil
	}
	return end
}

// open opens the content that the pass's pieces share. The last piece releases it.
func (p *pass[T]) open(ctx context.Context) (err error) {
	if p.content, err = p.root.open(ctx, p.Info); err == nil {
		p.users.Store(1)
		p.reader.opened.Store(p, p.content)
	}
	return err
}

func (p *pass[T]) release() {
	if p.content != nil && p.users.Add(-1) == 0 {
		p.reader.opened.Delete(p)
		_ = p.content.Close() // nothing was written
	}
}
