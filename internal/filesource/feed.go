package filesource

import (
	"cmp"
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
		case p.whole != nil && p.Kind == filestore.File && p.isPlain():
			last, err = p.feedWhole(ctx, send)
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
		if !p.resumed && !p.trusted && p.startsPacked(ctx) {
			return p.feedPacked(ctx, send)
		}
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
		if isPacked(next.data) {
			return p.feedPacked(ctx, send)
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

// feedPacked is for a file that has turned out to be packed when its turn came.
func (p *pass[T]) feedPacked(ctx context.Context, send func(piece[T]) error) (piece[T], error) {
	p.reader.trust.broken.Store(true)
	p.packed, p.small = true, false
	return p.feedStream(ctx, send)
}

// feedStream reads the file in order. It sends pieces that carry their bytes, and returns the last.
func (p *pass[T]) feedStream(ctx context.Context, send func(piece[T]) error) (piece[T], error) {
	if p.packed {
		if err := p.awaitPacked(); err != nil {
			return piece[T]{}, err
		}
	}
	from, _ := p.resume()
	if p.isPlain() && from > 0 {
		source, err := p.reader.finder.OpenStream(ctx, p.File, from)
		if err != nil {
			return piece[T]{}, err
		}
		defer source.Close()
		return p.feedText(source, source.Reached.Load, send)
	}
	source, err := p.reader.observer.decompress(ctx, p.File)
	if err != nil {
		if p.isPlain() && p.Kind == filestore.File && p.Root.Mutable != nil && p.startsPacked(ctx) {
			err = cmp.Or(p.awaitPacked(), err)
		}
		return piece[T]{}, err
	}
	defer source.Close()
	if source.Compressed || source.Type != "" {
		if err := p.awaitPacked(); err != nil {
			return piece[T]{}, err
		}
		p.origin.Type = string(source.Type)
		p.whole = wholeReader(p.reader.decoder, p.job, &p.origin)
	}
	switch {
	case p.whole != nil && p.Kind == filestore.Stream:
		return p.feedHeld(source, send)
	case p.whole != nil:
		return p.feedSections(ctx, source.Compressed, send)
	case source.Type.IsArchive():
		return piece[T]{}, p.feedMembers(ctx, source, send)
	case p.Kind == filestore.Stream:
		source.Transcode(p.reader.observer.transcoder, headSize)
	default:
		source.Transcode(p.reader.observer.transcoder, 16)
	}
	p.transcoded = source.Transcoded
	if _, err := io.CopyN(io.Discard, source, from); errors.Is(err, io.EOF) {
		return piece[T]{}, filestore.ErrChanged
	} else if err != nil {
		return piece[T]{}, err
	}
	return p.feedText(source, source.Reached.Load, send)
}

// feedText is given the file's decoded bytes from where reading starts. reached returns
// how many of its raw bytes have been read.
func (p *pass[T]) feedText(source io.Reader, reached func() int64, send func(piece[T]) error) (_ piece[T], err error) {
	from, known := p.resume()
	next, end := p.fill(source, int(known-from))
	next.first = true
	if !p.resumed {
		if end, err = p.inspect(&next, source, end); err != nil {
			return piece[T]{}, err
		}
	} else if p.member == nil {
		next.known = int(p.entry.Offset - from)
	}
	for next.upTo = reached(); end == nil && !p.unwanted(); next.upTo = reached() {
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
	for had := len(data); end == nil && len(data) < size && (len(data) == had || p.Kind != filestore.Stream || p.member != nil); {
		var n int
		n, end = source.Read(data[len(data):size])
		data = data[:len(data)+n]
	}
	return data, end
}
