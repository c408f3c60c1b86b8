package files

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/frame"
	"github.com/streamer/streamer/internal/volume"
)

// newScanStep reads pieces and scans them, on one worker.
func (r *reader[T]) newScanStep() flow.Step[piece[T], piece[T]] {
	var (
		scanner = r.decoder.NewScanner()
		space   []byte
		used    []*[pieceSize]byte
	)
	return func(ctx context.Context, in, out *flow.Batch[piece[T]]) error {
		scanner.Reset()
		for _, buffer := range used {
			buffers.Put(buffer)
		}
		used, out.Items = used[:0], append(out.Items, in.Items...)
		need := 0
		for i := range out.Items {
			if out.Items[i].unread() {
				need += out.Items[i].size
			}
		}
		space = slices.Grow(space[:0], max(need, 1))
		free := space[:need]
		for i := range out.Items {
			next := &out.Items[i]
			if next.buffer != nil {
				used = append(used, next.buffer)
			}
			if next.unread() {
				next.err = next.load(ctx, free[:next.size])
				free = free[next.size:]
			}
			if next.scanner = scanner; next.data != nil {
				next.known = min(next.known, len(next.data))
				next.scanned = frame.Scan(scanner, next.framer.Dialect, next.data[next.known:], next.first, next.entry != nil)
			}
		}
		return ctx.Err()
	}
}

func (p *piece[T]) unread() bool {
	return p.data == nil && p.whole == nil && p.err == nil && (p.first || p.size > 0)
}

// load reads the piece into space.
func (p *piece[T]) load(ctx context.Context, space []byte) (err error) {
	content := p.content
	if content == nil {
		if content, err = p.root.open(ctx, p.Info); err != nil {
			return err
		}
		defer content.Close()
	}
	if err := readAt(content, space, p.offset); err != nil {
		return err
	}
	if p.data = space; p.first && !p.resumed {
		return p.inspectSmall(p)
	}
	return nil
}

// A span is records that are ready to be decoded: a run, or a section of a pass.
type span[T any] struct {
	frame.Span[T]
	pass    *pass[T]
	section func(*flow.Batch[T]) error
}

// frame is the serial step. It does no more than join pieces and keep count.
func (r *reader[T]) frame(_ context.Context, in *flow.Batch[piece[T]], out *flow.Batch[span[T]]) error {
	var records, size, files int64
	for i := range in.Items {
		next := &in.Items[i]
		p, before := next.pass, next.framer.Records
		r.found.Spans, r.found.Rejects = r.found.Spans[:0], r.found.Rejects[:0]
		if err := p.frame(next, &r.found); err != nil {
			return err
		}
		if p.entry == nil || !p.entry.is(skipping) {
			for _, found := range r.found.Spans {
				out.Items = append(out.Items, span[T]{Span: found})
			}
			if next.section.Decode != nil {
				out.Items = append(out.Items, span[T]{pass: p, section: next.section.Decode})
			}
			out.Rejects = append(out.Rejects, r.found.Rejects...)
			records += p.framer.Records - before
		} else if next.section.Decode != nil {
			p.release()
		}
		if next.last {
			next.upTo = max(next.upTo, p.Size)
			p.release()
			if p.status == done && !p.resumed {
				files++
			}
		}
		if grown := next.upTo - p.reached; grown > 0 {
			if size, p.reached = size+grown, next.upTo; p.Kind == volume.Stream {
				r.stats.Backlog.Add(grown) // it was never known in advance
			}
		}
		if p.entry != nil && !p.unbooked {
			p.unbooked, r.touched = true, append(r.touched, p)
		}
	}
	r.stats.Records.Add(records)
	r.stats.Bytes.Add(size)
	r.stats.Files.Add(files)
	if r.stats.Backlog.Add(-size) == 0 {
		r.stats.BacklogSince.Store(0)
	}
	if in.Barrier == nil {
		r.framed++
		return nil
	}
	now := time.Now()
	for _, p := range r.touched {
		r.ledger.put(p.book(now))
	}
	r.touched = nil
	r.booked.Store(r.framed)
	r.checkpoint(in.Barrier)
	return nil
}

// frame takes the file's next piece. Only an error that ends the run is returned.
func (p *pass[T]) frame(next *piece[T], out *frame.Output[T]) error {
	if p.halted.Load() {
		return nil
	}
	p.framer.Records += next.section.Records
	err := next.err
	if next.data != nil {
		if p.continues(next) {
			p.framer.Add(next.scanned, out)
		} else if err == nil {
			err = volume.ErrChanged
		}
	}
	if err == nil && !next.last {
		return nil
	}
	p.halted.Store(true)
	p.framer.Flush(next.scanner, out)
	var panicked *flow.PanicError
	switch {
	case err == nil && p.origin.Failure() != nil: // the feed may have stopped short
	case err == nil && !p.framer.Pending():
		p.status = done
	case err == nil && p.finished():
		p.framer.Finish(next.scanner, out)
		p.status = done
	case errors.Is(err, volume.ErrUnavailable) || errors.As(err, &panicked):
		return flow.Reject{Origin: flow.Origin{File: &p.origin}, Cause: err}
	case passing(err) && p.reader.patient() && p.entry != nil && !p.entry.retired():
		p.failure = err
	case err == nil || errors.Is(err, errUnfinished) || p.transcoded && !p.finished():
		p.status = holding
		if !p.reader.patient() {
			p.reader.warn("the last record is left for a later run: the file is open for writing", p.origin.Path)
		}
	default:
		p.status, p.failure = failed, err
		out.Rejects = append(out.Rejects, flow.Reject{Origin: flow.Origin{File: &p.origin}, Cause: err, WholeFile: true})
	}
	return nil
}

// continues reports whether a piece follows on from what was read before it. A file
// may be truncated and grow again between two reads.
func (p *pass[T]) continues(next *piece[T]) bool {
	known := next.data[:next.known]
	switch {
	case next.first && !p.resumed:
		p.framer.Skip(known, next.headLines)
	case next.first && !p.framer.Resume(next.data), !next.first && len(known) > 0 && !bytes.Equal(known, p.overlap):
		return false
	}
	if p.entry != nil && !next.last {
		p.overlap = append(p.overlap[:0], frame.Last(next.data, frame.TailSize)...)
	}
	return true
}

// book returns the file's entry as of a barrier.
func (p *pass[T]) book(now time.Time) entry {
	p.unbooked = false
	e := *p.entry
	e.Position, e.print, e.dialect = p.framer.Position, p.framer.Digest.Print, p.framer.Dialect
	e.status, e.committed = p.status, now.UnixMilli()
	e.rejected += p.origin.Rejected()
	if p.transcoded {
		e.flags |= transcoded
	}
	if passing(p.failure) {
		e.stamp = 0
	}
	switch rejection := p.origin.Failure(); {
	case p.status == failed && !e.is(spoiled):
		e.cause = p.failure.Error()
	case rejection != nil:
		e.cause = rejection.Error()
		e.flags |= spoiled
	case !e.is(spoiled):
		e.cause = ""
	}
	if e.is(spoiled) && (p.origin.Failure() != nil || e.status == done) {
		e.status = failed
	}
	if e.is(skipping) && e.status != reading {
		if e.flags &^= skipping; e.status != holding {
			e.status = skipped
		}
	}
	if e.status != reading {
		e.flags &^= redoing
	}
	return e
}

// newDecodeStep turns spans into items, on one worker.
func (r *reader[T]) newDecodeStep() flow.Step[span[T], T] {
	tied := false
	return func(ctx context.Context, in *flow.Batch[span[T]], out *flow.Batch[T]) error {
		for _, next := range in.Items {
			if next.section == nil {
				next.Decode(next.At, out)
				continue
			}
			if !tied {
				tied = true
				context.AfterFunc(ctx, r.endLife)
			}
			err := next.section(out)
			next.pass.release()
			if err != nil {
				reject := flow.Reject{Origin: flow.Origin{File: &next.pass.origin}, Cause: err, WholeFile: true}
				if errors.Is(err, volume.ErrUnavailable) || ctx.Err() != nil {
					return reject
				}
				out.Rejects = append(out.Rejects, reject)
			}
		}
		return nil
	}
}
