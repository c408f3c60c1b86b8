package filesource

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// newScanStep reads pieces and scans them, on one worker.
func (r *reader[T]) newScanStep() flow.Step[piece[T], piece[T]] {
	var (
		scanner      = r.decoder.NewScanner()
		space, seams []byte
		used         []*[pieceSize]byte
	)
	return func(ctx context.Context, in, out *flow.Batch[piece[T]]) error {
		scanner.Reset()
		seams = seams[:0]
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
			next.scanner = scanner
			if next.data != nil {
				next.known = min(next.known, len(next.data))
				next.cutAtHole()
				next.scanned = frame.Scan(scanner, next.dialect, next.data[next.known:], &seams, next.first, next.entry != nil)
			}
		}
		return ctx.Err()
	}
}

func (p *piece[T]) unread() bool {
	return p.err == nil && (p.small || p.data == nil && p.whole == nil && (p.first || p.size > 0))
}

// load reads the piece into space.
func (p *piece[T]) load(ctx context.Context, space []byte) error {
	if p.small {
		err := p.loadWhole(space)
		if err != nil {
			p.section = flow.Section[T]{}
		}
		return err
	}
	if err := p.readAt(ctx, space, p.offset); err != nil {
		return err
	}
	p.data = space
	if p.first && !p.resumed {
		return p.inspectSmall(p)
	}
	return nil
}

// A span holds records that are ready to be decoded: a run of text, or a section of a whole file.
type span[T any] struct {
	frame.Span[T]
	pass    *pass[T]
	section func(*flow.Batch[T]) error
}

// frame is the serial step. It only joins pieces and keeps count.
func (r *reader[T]) frame(_ context.Context, in *flow.Batch[piece[T]], out *flow.Batch[span[T]]) error {
	var records, size, files int64
	isNew := false
	for i := range in.Items {
		next := &in.Items[i]
		if r.trust.drops(next) {
			continue
		}
		p, file, before := next.pass, next.file(), next.framer.Records
		r.found.Spans, r.found.Rejects = r.found.Spans[:0], r.found.Rejects[:0]
		if err := p.frame(next, &r.found); err != nil {
			return err
		}
		if file.entry == nil || !file.entry.Is(ledger.SkippedAtStart) {
			for _, found := range r.found.Spans {
				out.Items = append(out.Items, span[T]{Span: found})
			}
			if next.section.Decode != nil {
				out.Items = append(out.Items, span[T]{pass: p, section: next.section.Decode})
			}
			out.Rejects = append(out.Rejects, r.found.Rejects...)
			records += p.framer.Records - before
			isNew = isNew || !file.origin.Redone && (p.framer.Records > before || next.upTo > file.reached)
		} else if next.section.Decode != nil {
			p.release()
		}
		if p != file {
			file.advance(next, p.framer.Records-before)
			p = file
		} else if next.last {
			next.upTo = max(next.upTo, p.Size)
			p.release()
			if p.outcome.status == ledger.Done && (p.entry == nil || p.entry.Status != ledger.Done) {
				files++
			}
		}
		if grown := next.upTo - p.reached; grown > 0 {
			size, p.reached = size+grown, next.upTo
			if p.Kind == filestore.Stream {
				r.stage.Stats.Backlog.Add(grown) // it was never known in advance
			}
		}
		if p.entry != nil && !p.unrecorded {
			p.unrecorded, r.touched = true, append(r.touched, p)
		}
	}
	r.stage.Stats.Records.Add(records)
	r.stage.Stats.Bytes.Add(size)
	r.stage.Stats.Files.Add(files)
	r.backlog.add(-size)
	if isNew {
		r.stage.Stats.NewestData.Store(time.Now().UnixNano())
	}
	if in.Barrier != nil {
		r.record(in.Barrier)
		return nil
	}
	r.framed.Add(1)
	select {
	case r.hasFramed <- struct{}{}:
	default:
	}
	if len(r.touched) >= maxUnrecorded {
		r.stage.CheckpointBy(time.Now())
	}
	return nil
}

// record puts the progress of the passes since the last barrier in the ledger, and that in the checkpoint.
func (r *reader[T]) record(barrier *flow.Barrier) {
	now := time.Now()
	var recent []ledger.Receipt
	for i, p := range r.touched {
		e := p.updatedEntry(now)
		r.ledger.Put(e)
		p.unrecorded = false
		if len(r.touched)-i <= maxRecent {
			recent = append(recent, e.Receipt())
		}
	}
	r.Control.remember(barrier, recent)
	r.touched = nil
	r.recorded.Store(r.framed.Load())
	r.checkpoint(barrier)
}

// newDecodeStep turns spans into items, on one worker.
func (r *reader[T]) newDecodeStep() flow.Step[span[T], T] {
	linked := false
	return func(ctx context.Context, in *flow.Batch[span[T]], out *flow.Batch[T]) error {
		for _, next := range in.Items {
			if next.section == nil {
				next.Decode(next.At, out)
				continue
			}
			if !linked { // a failed run must interrupt the reads of sections
				linked = true
				context.AfterFunc(ctx, r.endLife)
			}
			err := next.section(out)
			out.Defer(next.pass.release)
			if err != nil {
				reject := flow.Reject{Origin: flow.Origin{File: &next.pass.origin}, Cause: err, WholeFile: true}
				// Other sections may have been output already, so only the next run can read this one once.
				if errors.Is(err, filestore.ErrUnavailable) || errors.Is(err, filestore.ErrInaccessible) || ctx.Err() != nil {
					return reject
				}
				out.Rejects = append(out.Rejects, reject)
			}
		}
		return nil
	}
}
