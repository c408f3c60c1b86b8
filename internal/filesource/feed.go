package filesource

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/frame"
)

// feed sends the file's pieces, of which the last may carry an error. It fails only
// if the run is ending.
func (p *pass[T]) feed(ctx context.Context, send func(piece[T]) error) error {
	var last piece[T]
	err := flow.Guard(func() (err error) {
		switch {
		case p.refusal != nil:
			return p.refusal
		case p.whole != nil:
			last, err = p.feedSections(ctx, send)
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
	next.size = int(next.upTo - from)
	if next.upTo == p.Size {
		return next, nil
	}
	if err := p.open(ctx); err != nil {
		return piece[T]{}, err
	}
	if !p.resumed {
		next.data = make([]byte, headSize)
		if err := discover.ReadAt(p.content, next.data, 0); err != nil {
			return piece[T]{}, err
		}
		if p.reader.observer.transcoder(next.data) != nil {
			return p.feedStream(ctx, send)
		}
		rest := io.NewSectionReader(p.content, headSize, p.Size-headSize)
		if _, err := p.inspect(&next, rest, nil); err != nil {
			return piece[T]{}, err
		}
		next.size, next.upTo = len(next.data), next.leadingHole+int64(len(next.data))
	}
	for next.upTo < p.Size && !next.endsAtHole && !p.unwanted() {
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
	if !p.transcoded && discover.Compression(p.Path) == "" {
		seek = from
	}
	source, err := p.reader.finder.OpenStream(ctx, p.File, seek)
	if err != nil {
		return piece[T]{}, err
	}
	defer source.Close()
	if p.Kind == filestore.Stream {
		source.Transcode(p.reader.observer.transcoder, headSize)
	} else if seek == 0 {
		source.Transcode(p.reader.observer.transcoder, 16)
	}
	p.transcoded = source.Transcoded
	if _, err := io.CopyN(io.Discard, source, from-seek); errors.Is(err, io.EOF) {
		return piece[T]{}, filestore.ErrChanged
	} else if err != nil {
		return piece[T]{}, err
	}

	next, end := p.fill(source, int(known-from))
	next.first = true
	if p.resumed {
		next.known = int(p.entry.Offset - from)
	} else if end, err = p.inspect(&next, source, end); err != nil {
		return piece[T]{}, err
	}
	for next.upTo = source.Reached.Load(); end == nil && !p.unwanted(); next.upTo = source.Reached.Load() {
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

// fill reads a piece of at least the given size, or of what is left. end is the error
// that stopped it short, which may be io.EOF.
func (p *pass[T]) fill(source io.Reader, least int) (next piece[T], end error) {
	next.pass = p
	if least > pieceSize {
		next.data, end = p.extend(nil, source, least)
		return next, end
	}
	next.buffer = buffers.Get().(*[pieceSize]byte)
	next.data, end = p.extend(next.buffer[:0], source, pieceSize)
	if len(next.data) < pieceSize/2 {
		next.data = append([]byte{}, next.data...)
		buffers.Put(next.buffer)
		next.buffer = nil
	}
	return next, end
}

// extend reads until data has a size. From a pipe it takes what is at hand.
func (p *pass[T]) extend(data []byte, source io.Reader, size int) (_ []byte, end error) {
	data = slices.Grow(data, size-len(data))
	for had := len(data); end == nil && len(data) < size && (len(data) == had || p.Kind != filestore.Stream); {
		var n int
		n, end = source.Read(data[len(data):size])
		data = data[:len(data)+n]
	}
	return data, end
}
