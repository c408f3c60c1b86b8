package filesink

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/streamer/streamer/flow"
)

const (
	// Writes smaller than smallWrite are gathered, up to gatherLimit in all parts.
	smallWrite  = 32 << 10
	gatherLimit = 8 << 20
	// parallel is how many parts are saved or ended at once.
	parallel = 16
)

// An Output is Options together with what a connector has made of them.
type Output[R any] struct {
	Options
	// Single says that Path is one file.
	Single bool
	// UniqueNames puts the run's identity into the names of an atomic run's
	// parts too, for a destination where they are not all published in one step.
	UniqueNames bool
	Destination Destination[R]
}

// To ends a stream in an output. It validates the options when the pipeline runs.
func To[T, R any](in flow.Stream[T], stage *flow.Stage, encoder flow.Encoder[T], output Output[R]) {
	target := flow.Target{Name: stage.ID(), Shape: flow.Parts, Keys: output.PartitionBy}
	target.CheckKeys = func(values []string) error { return checkFolder(output.PartitionBy, values) }
	if output.Single {
		target.Shape = flow.Single
		output.Compress = cmp.Or(output.Compress, compressionOf(output.Path))
	}
	output.RollSize = cmp.Or(output.RollSize, defaultRollSize)
	pieces, format := encode(in, encoder, target, output.Compress)
	s := &sink[R]{
		Output: output, stage: stage, format: format, open: map[string]*part[R]{},
		rolling: make(chan struct{}, parallel), sealing: make(chan struct{}, runtime.GOMAXPROCS(0)),
	}
	stage.OnRecovered(s.adopt)
	flow.To(pieces, stage, s)
}

type sink[R any] struct {
	Output[R]
	stage  *flow.Stage
	format format

	open     map[string]*part[R] // by folder
	ended    []*part[R]          // since the last barrier
	begun    uint64
	gathered int         // bytes of memory in the open parts
	layout   flow.Layout // the latest, for a single file without records
	due      time.Time   // when the open parts end

	// Parts that end between barriers do so in the background.
	ctx              context.Context
	cancel           context.CancelCauseFunc
	background       sync.WaitGroup
	rolling, sealing chan struct{}
}

func (s *sink[R]) Write(_ context.Context, pieces []piece) error {
	for i := range pieces {
		if err := s.write(&pieces[i]); err != nil {
			return fmt.Errorf("%s: %w", s.stage.ID(), cmp.Or(context.Cause(s.ctx), err))
		}
	}
	return nil
}

func (s *sink[R]) write(piece *piece) (err error) {
	if s.layout = *piece.layout; piece.records == 0 {
		return nil
	}
	p := s.open[string(piece.folder)]
	if p != nil && p.layout != s.layout {
		if s.Single {
			return errLayoutChanged
		}
		s.roll(p)
		p = nil
	}
	if p == nil {
		if p, err = s.begin(string(piece.folder)); err != nil {
			return err
		}
	}
	p.Records += int64(piece.records)
	s.stage.Stats.Records.Add(int64(piece.records))
	if err := s.add(p, piece.data); err != nil {
		return err
	}
	if p.size >= s.RollSize && !s.Single {
		s.roll(p)
	}
	return s.ctx.Err()
}

// begin opens a part with the latest layout.
func (s *sink[R]) begin(folder string) (*part[R], error) {
	p := &part[R]{folder: folder, layout: s.layout}
	p.Recipe = s.format.recipe(s.layout.Extension)
	if !s.Single {
		p.Name = folder + s.name(p.Recipe)
	} else if p.Recipe.Sealed && compressionOf(s.Path) != "" {
		return nil, fmt.Errorf("a %s file compresses itself: take %s off its name", p.Recipe.Extension, path.Ext(s.Path))
	}
	seal, err := s.format.seal(p.Recipe, &s.stage.Stats)
	if err != nil {
		return nil, err
	}
	if p.draft, err = s.Destination.Create(s.ctx, p.Name, seal); err != nil {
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

// name numbers parts as they are begun. A folder has one open part at a time,
// so its parts sort in the order of their records.
func (s *sink[R]) name(r recipe) string {
	pipeline := s.stage.Pipeline()
	owner, digits := pipeline.Store().Owner(), 10
	if pipeline.Atomic() {
		digits = 5
	}
	var name strings.Builder
	fmt.Fprintf(&name, "%s%0*d", Prefix, digits, s.begun)
	if s.UniqueNames || !pipeline.Atomic() {
		fmt.Fprintf(&name, "-%s", owner.ID)
	}
	if owner.Lane != 0 {
		fmt.Fprintf(&name, "-%d", owner.Lane)
	}
	return name.String() + r.Extension + cmp.Or(r.Frames, r.Whole).Extension()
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
		if err := p.spill(); err != nil {
			return err
		}
		_, err := p.draft.Write(data)
		return err
	}
	s.gathered -= cap(p.buffer)
	p.buffer = append(p.buffer, data...)
	s.gathered += cap(p.buffer)
	if s.gathered > gatherLimit {
		return s.spillAll()
	}
	if len(p.buffer) >= 2*smallWrite {
		return p.spill()
	}
	return nil
}

func (s *sink[R]) spillAll() error {
	for _, p := range s.open {
		if err := p.spill(); err != nil {
			return err
		}
		p.buffer = nil
	}
	s.gathered = 0
	return nil
}

// retire takes a part out of the open ones.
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
	return s.Destination.Close()
}
