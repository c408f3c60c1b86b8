package filesource

import (
	"bytes"
	"errors"
	"io"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/filesource/classify"
)

// inspect has the decoder decide how the file is read, and extends the first piece
// from rest as far as that takes. end is what has ended rest, if anything.
func (p *pass[T]) inspect(first *piece[T], rest io.Reader, end error) (_, err error) {
	decoder := p.reader.decoder
	if end, err = p.skipLeadingHole(first, rest, end); err != nil {
		return end, err
	}
	for size := headSize; ; {
		first.cutAtHole()
		if first.endsAtHole {
			end = errHole
		}
		shown, follows := first.data[:min(size, len(first.data))], flow.MoreFollows
		all := len(shown) == len(first.data)
		ended := all && errors.Is(end, io.EOF)
		ending := classify.End{MidLine: len(shown) > 0 && !bytes.HasSuffix(shown, []byte("\n"))}
		// Asking whether the file has a writer takes system calls, which whole lines rarely need.
		if ended && (p.entry == nil || ending.MidLine) && p.finished(ending) {
			follows = flow.AtEOF
		}
		head, err := decoder.Inspect(&p.origin, shown, follows)
		if ended && errors.Is(err, flow.ErrShortHead) && p.finished(ending) {
			head, err = decoder.Inspect(&p.origin, shown, flow.AtEOF)
		}
		switch {
		case err == nil:
			p.framer.Dialect, p.dialect, first.known, first.headLines = head.Dialect, head.Dialect, head.Bytes, head.Lines
			return end, nil
		case !errors.Is(err, flow.ErrShortHead):
			return end, err
		case ended:
			return end, errUnfinished
		case all && end != nil:
			return end, end
		case len(shown) > decoder.MaxRecord():
			return end, option.Errorf("the first record does not end within %d bytes: check --format, or raise --max-record", decoder.MaxRecord())
		}
		size = max(size, 2*len(shown))
		if all {
			first.data, end = p.extend(first.data, rest, size)
		}
	}
}

// inspectSmall is for a piece that is a whole file.
func (p *pass[T]) inspectSmall(only *piece[T]) error {
	if p.trusted && isPacked(only.data) {
		only.data = nil
		return errPacked
	}
	end := io.EOF
	if decode := p.reader.observer.transcoder(only.data); decode != nil {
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
