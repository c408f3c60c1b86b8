package filesource

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/base/unpack"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/frame"
)

// feedWhole is for a file that is read whole by its name. Only if the decoder makes nothing
// of it does it look whether the file is packed, which would cost a request otherwise.
func (p *pass[T]) feedWhole(ctx context.Context, send func(piece[T]) error) (piece[T], error) {
	sent := false
	last, err := p.feedSections(ctx, false, func(next piece[T]) error {
		sent = true
		return send(next)
	})
	lost := errors.Is(err, errUnfinished) || errors.Is(err, filestore.ErrUnavailable)
	if err == nil || lost || sent || last.section.Decode != nil || p.reader.observer.takesAnyFile(p.File) || !p.startsPacked(ctx) {
		return last, err
	}
	p.release()
	p.content = nil
	return p.feedPacked(ctx, send)
}

// feedSections sends the sections of a file that is read whole, and returns the last.
func (p *pass[T]) feedSections(ctx context.Context, compressed bool, send func(piece[T]) error) (piece[T], error) {
	content, size, err := p.openWhole(ctx, compressed)
	if err != nil {
		return piece[T]{}, err
	}
	return p.sendSections(content, size, send)
}

// feedHeld is feedSections for content that can be read only once.
func (p *pass[T]) feedHeld(content io.Reader, send func(piece[T]) error) (piece[T], error) {
	held, err := unpack.Hold(content, p.reader.MaxFile)
	if err != nil {
		return piece[T]{}, err
	}
	return p.sendSections(bytes.NewReader(held), int64(len(held)), send)
}

func (p *pass[T]) sendSections(content io.ReaderAt, size int64, send func(piece[T]) error) (last piece[T], _ error) {
	last = piece[T]{pass: p, size: int(min(size, pieceSize))}
	for section, err := range p.whole(p.reader.life, content, size, p.framer.Records) {
		if err != nil || p.unwanted() {
			return last, cmp.Or(p.held.err, err)
		}
		if last.section.Decode != nil {
			if p.small { // several workers will need it
				if err := p.loadWhole(nil); err != nil {
					return piece[T]{}, err
				}
			}
			if err := send(last); err != nil {
				return piece[T]{}, err
			}
		}
		p.users.Add(1)
		last.section = section
	}
	return last, nil
}

// openWhole gives random access to a file's decompressed bytes, and fingerprints them.
func (p *pass[T]) openWhole(ctx context.Context, compressed bool) (io.ReaderAt, int64, error) {
	if p.small {
		return heldContent[T]{p}, p.Size, nil
	}
	var digest frame.Digest
	if !compressed && p.Size > pieceSize {
		if p.entry != nil && !p.resumed {
			if _, err := p.copyTo(ctx, &digest, p.Size, false); err != nil {
				return nil, 0, err
			}
			p.framer.Digest = digest
		}
		if p.content != nil { // it was opened to be read as text
			return p.content, p.Size, nil
		}
		err := p.open(p.reader.life)
		return p.content, p.Size, err
	}
	size := p.Size
	if compressed { // measured first, so that a bomb costs no memory
		var err error
		if size, err = p.copyTo(ctx, io.Discard, p.reader.MaxFile, true); err != nil {
			return nil, 0, err
		}
	}
	held := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	size, err := p.copyTo(ctx, held, max(size, p.reader.MaxFile), compressed)
	if err == nil && p.entry != nil {
		_, _ = digest.Write(held.Bytes())
		p.framer.Digest = digest
	}
	return bytes.NewReader(held.Bytes()), size, err
}

// small reports whether a file that is read whole can be left for a worker to load.
func small(f *discover.File) bool {
	return f.Root.Mutable != nil && !f.Root.Remote() && f.Kind == filestore.File && f.Size <= pieceSize && discover.Compression(f.Path) == ""
}

// heldContent is a small file. It is loaded by the worker that decodes it, unless the
// decoder needs it to find its sections.
type heldContent[T any] struct{ *pass[T] }

func (h heldContent[T]) ReadAt(data []byte, offset int64) (int, error) {
	if err := h.loadWhole(nil); err != nil {
		return 0, err
	}
	return bytes.NewReader(h.held.data).ReadAt(data, offset)
}

// loadWhole loads and fingerprints a small file, once: into space, if that has room.
func (p *pass[T]) loadWhole(space []byte) error {
	p.held.once.Do(func() {
		data := slices.Grow(space[:0], int(p.Size))[:p.Size]
		p.held.data, p.held.err = data, p.readFinished(data)
		if p.held.err == nil && p.entry != nil {
			p.framer.Digest = frame.Digest{}
			_, _ = p.framer.Digest.Write(data)
		}
	})
	return p.held.err
}

// readFinished reads a small file, and looks for its writers while it has it open.
func (p *pass[T]) readFinished(data []byte) error {
	if p.tracked == nil || !p.policy().NeedsActivity(&p.tracked.Observation) {
		return p.readAt(p.reader.life, data, 0)
	}
	activity, err := p.reader.finder.Activity(p.File, data)
	if fileMoved(err) {
		return errUnfinished
	} else if err != nil {
		return err
	}
	if _, finished := p.observeWith(p.reader.withAssignedActivity(p.File, activity), classify.End{}); !finished {
		return errUnfinished
	}
	return nil
}

func (p *pass[T]) copyTo(ctx context.Context, to io.Writer, limit int64, compressed bool) (int64, error) {
	source, err := p.reader.finder.OpenStream(ctx, p.File, 0)
	if err != nil {
		return 0, err
	}
	defer source.Close()
	if compressed {
		if err := source.Decompress(p.reader.MaxFile); err != nil {
			return 0, err
		}
	}
	return unpack.CopyAtMost(to, source, limit)
}
