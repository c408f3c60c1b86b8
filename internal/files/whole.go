package files

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/streamer/streamer/internal/frame"
	"github.com/streamer/streamer/internal/intake"
	"github.com/streamer/streamer/internal/volume"
)

// feedSections sends the sections of a file that is read whole.
func (p *pass[T]) feedSections(ctx context.Context, send func(piece[T]) error) error {
	content, size, err := p.openWhole(ctx)
	if err != nil {
		return err
	}
	for section, err := range p.whole(p.reader.life, content, size, p.framer.Records) {
		if err != nil || p.unwanted() {
			return err
		}
		p.users.Add(1)
		if err := send(piece[T]{pass: p, section: section, size: int(min(size, pieceSize))}); err != nil {
			return err
		}
	}
	return nil
}

// openWhole gives random access to a file's decompressed bytes, and prints them.
func (p *pass[T]) openWhole(ctx context.Context) (io.ReaderAt, int64, error) {
	if p.small != nil {
		return p.small, p.Size, nil
	}
	packed := intake.Compression(p.Path) != ""
	var digest frame.Digest
	if !packed && p.Kind == volume.File && p.Size > pieceSize {
		if p.entry != nil && !p.resumed {
			if _, err := p.copyTo(ctx, &digest, p.Size); err != nil {
				return nil, 0, err
			}
			p.framer.Digest = digest
		}
		err := p.open(p.reader.life)
		return p.content, p.Size, err
	}
	size := p.Size
	if packed && p.Kind == volume.File { // measured first, so that a bomb costs no memory
		var err error
		if size, err = p.copyTo(ctx, io.Discard, p.reader.MaxFile); err != nil {
			return nil, 0, err
		}
	}
	held := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	size, err := p.copyTo(ctx, held, max(size, p.reader.MaxFile))
	if err == nil && p.entry != nil {
		_, _ = digest.Write(held.Bytes())
		p.framer.Digest = digest
	}
	return bytes.NewReader(held.Bytes()), size, err
}

// small reports whether a file that is read whole can be left for a worker to load.
func small(f *intake.File) bool {
	return f.Root.Living != nil && f.Kind == volume.File && f.Size <= pieceSize && intake.Compression(f.Path) == ""
}

// lazyContent is a file that is loaded when it is first needed.
type lazyContent func() ([]byte, error)

func (load lazyContent) ReadAt(data []byte, offset int64) (int, error) {
	all, err := load()
	if err != nil {
		return 0, err
	}
	return bytes.NewReader(all).ReadAt(data, offset)
}

// loadSmall reads and prints a small file, if it is finished.
func (p *pass[T]) loadSmall() ([]byte, error) {
	data := make([]byte, p.Size)
	if p.reader.takesAsIs() || !p.Root.Living.ReadIdle(p.Info, data) {
		if !p.reader.idle(p.File) {
			return nil, errUnfinished
		}
		if err := p.readAt(p.reader.life, data, 0); err != nil {
			return nil, err
		}
	}
	if p.entry != nil {
		p.framer.Digest = frame.Digest{}
		_, _ = p.framer.Digest.Write(data)
	}
	return data, nil
}

func (p *pass[T]) copyTo(ctx context.Context, to io.Writer, limit int64) (int64, error) {
	source, err := p.reader.finder.OpenStream(ctx, p.File, 0)
	if err != nil {
		return 0, err
	}
	defer source.Close()
	size, err := io.Copy(to, io.LimitReader(source, limit+1))
	if size > limit {
		return 0, fmt.Errorf("the file has more than %d bytes, the limit for one that is read whole: raise --max-file", limit)
	}
	return size, err
}
