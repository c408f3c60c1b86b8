package filesink

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/streamer/streamer/flow"
)

const (
	// Writes smaller than smallWrite are gathered, up to gatherLimit in all parts.
	smallWrite  = 32 << 10
	gatherLimit = 8 << 20
	// parallelParts is how many parts are saved or ended at once.
	parallelParts = 16
)

// toFiles ends a stream in a sink. newDestination is called when the pipeline runs.
func toFiles[T, R any](in flow.Stream[T], encoder flow.Encoder[T], o *output, newDestination func(*run) destination[R]) {
	partitions := newPartitions(o.PartitionBy)
	partitions.verbatim = o.table != nil
	target := flow.Target{Name: o.stage.ID(), Shape: flow.Parts, Keys: o.PartitionBy, CheckKeys: partitions.check}
	if o.single() {
		target.Shape = flow.Single
	}
	pieces, format := encode(in, encoder, target, o.Compress, partitions)
	s := &sink[R]{
		run: &run{output: o}, newDestination: newDestination, format: format, open: map[string]*part[R]{},
		rolling: make(chan struct{}, parallelParts), sealing: make(chan struct{}, in.Pipeline().Options().Workers),
	}
	o.stage.OnRecovered(func(ctx context.Context) error { return o.named(s.resume(ctx)) })
	flow.To(pieces, o.stage, s)
}

// A sink is the flow.Sink of a folder of parts, or of a single file, which is its only part.
type sink[R any] struct {
	*run           // it has only its output until the sink is opened
	newDestination func(*run) destination[R]
	destination    destination[R]
	format         format

	open     map[string]*part[R] // by folder
	ended    []*part[R]          // since the last barrier
	begun    uint64
	prepared uint64      // parts that have been in an intent
	gathered int         // bytes of memory in the open parts
	layout   flow.Layout // the latest, for a single file without records
	due      time.Time   // when the open parts end

	// Parts that end between barriers do so in the background.
	ctx              context.Context
	cancel           context.CancelCauseFunc
	background       sync.WaitGroup
	rolling, sealing chan struct{} // slots for parts that are ending, and for their seals
}

func (s *sink[R]) Write(ctx context.Context, pieces []piece) error {
	defer s.cancelWith(ctx)()
	return s.route(pieces)
}

// cancelWith stops the background work if ctx ends before stop is called, so that a
// call that waits for that work returns when the pipeline is aborted.
func (s *sink[R]) cancelWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { s.cancel(context.Cause(ctx)) })
}

// route adds each piece to the open part of its folder.
func (s *sink[R]) route(pieces []piece) error {
	for i := range pieces {
		if err := s.write(&pieces[i]); err != nil {
			return s.named(cmp.Or(context.Cause(s.ctx), err))
		}
	}
	return nil
}

func (s *sink[R]) write(piece *piece) (err error) {
	s.layout = *piece.layout
	if piece.records == 0 {
		return nil
	}
	p := s.open[string(piece.folder)]
	if p != nil && p.layout != s.layout {
		if s.single() {
			return errLayoutChanged
		}
		s.roll(p)
		p = nil
	}
	if p == nil {
		p, err = s.begin(string(piece.folder))
		if err != nil {
			return err
		}
	}
	p.Records += int64(piece.records)
	s.stage.Stats.Records.Add(int64(piece.records))
	if err := s.add(p, piece.data); err != nil {
		return err
	}
	if p.size >= s.RollSize && !s.single() {
		s.roll(p)
	}
	return s.ctx.Err()
}

// begin opens a part with the latest layout.
func (s *sink[R]) begin(folder string) (*part[R], error) {
	p := &part[R]{folder: folder, layout: s.layout}
	p.Recipe = s.format.recipe(s.layout.Extension)
	if !s.single() {
		p.Name = folder + s.partName(s.begun, p.Recipe)
	} else if p.Recipe.Sealed && compressionOf(s.Path) != "" {
		return nil, fmt.Errorf("a %s file compresses itself: take %s off its name", p.Recipe.Extension, path.Ext(s.Path))
	}
	seal, err := s.format.seal(p.Recipe, &s.stage.Stats)
	if err != nil {
		return nil, err
	}
	p.draft, err = s.destination.Create(s.ctx, p.Name, seal)
	if err != nil {
		return nil, err
	}
	p.sealed, p.finish = seal != nil, p.draft.End
	s.open[folder] = p
	s.begun++
	header, err := p.Recipe.Frames.text(s.layout.Header)
	if err != nil {
		return nil, err
	}
	return p, s.add(p, header)
}

// add gathers small writes, so that thousands of partitions cost neither a
// system call for each piece nor a full buffer for each part.
func (s *sink[R]) add(p *part[R], data []byte) error {
	p.size += int64(len(data))
	p.changed = true
	if !p.sealed {
		s.stage.Stats.Bytes.Add(int64(len(data)))
	}
	if len(data) >= smallWrite {
		if err := p.flush(); err != nil {
			return err
		}
		_, err := p.draft.Write(data)
		return err
	}
	s.gathered -= cap(p.buffer)
	p.buffer = append(p.buffer, data...)
	s.gathered += cap(p.buffer)
	if s.gathered > gatherLimit {
		return s.flushAll()
	}
	if len(p.buffer) >= 2*smallWrite {
		return p.flush()
	}
	return nil
}

func (s *sink[R]) flushAll() error {
	for _, p := range s.open {
		if err := p.flush(); err != nil {
			return err
		}
		p.buffer = nil
	}
	s.gathered = 0
	return nil
}

// retire moves a part from the open ones to those that the next checkpoint publishes.
func (s *sink[R]) retire(p *part[R]) {
	delete(s.open, p.folder)
	s.gathered -= cap(p.buffer)
	s.ended = append(s.ended, p)
}

// roll ends a part while processing goes on, and waits if too many are ending.
func (s *sink[R]) roll(p *part[R]) {
	s.retire(p)
	select {
	case s.rolling <- struct{}{}:
	case <-s.ctx.Done():
		return
	}
	s.background.Go(func() {
		defer func() { <-s.rolling }()
		if err := flow.Guard(func() error { return p.end(s.ctx, s.sealing) }); err != nil {
			s.cancel(err)
		}
	})
}

func (s *sink[R]) Close() error {
	s.cancel(nil)
	s.background.Wait()
	return s.destination.Close()
}
