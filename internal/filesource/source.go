package filesource

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/unpack"
	"github.com/streamer/streamer/internal/filesource/classify"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
	"github.com/streamer/streamer/internal/state"
)

const stageID = "files"

// From starts a stream of the records of an input's files.
//
// The source emits pieces of files, most of them still unread. Three fused steps
// follow: one reads and scans pieces on every worker, one joins them in order, and one
// decodes the records on every worker again.
func From[T any](p *flow.Pipeline, decoder flow.Decoder[T], input Input) flow.Stream[T] {
	others := slices.DeleteFunc(slices.Clone(input.Paths), func(path string) bool { return path == discover.Stdin })
	if input.Watch && len(others) > 0 && len(others) < len(input.Paths) {
		// Stdin may never end, so it cannot take its turn among files.
		piped := Input{Paths: []string{discover.Stdin}, Watch: true, Stdin: input.Stdin}
		input.Paths = others
		return flow.Merge(From(p, decoder, input), From(p, decoder, piped))
	}
	stage := newStage[T](p, input)
	finder := input.finder(stage.Log(), &stage.Stats)
	s := &source{
		Input: input.withDefaults(), stage: stage, log: stage.Log(), finder: finder, watcher: finder.NewWatcher(),
		backlog: backlog{stats: &stage.Stats, stopEstimates: func() {}}, requests: make(chan func(context.Context), 1), ended: make(chan struct{}), peers: new(watchers),
	}
	s.observer = observer{
		finder: finder, transcoder: decoder.Transcoder, maxHeld: s.MaxFile,
		readsWhole: func(name string, typ unpack.Type) bool {
			return decoder.Whole(&flow.File{Path: name, Type: string(typ)}) != nil
		},
	}
	s.waiting = waitList{watcher: s.watcher, files: map[string]*trackedFile{}}
	s.checkpoints.next = newCheckpointSignal()
	s.remover.source = s
	if s.Watch && len(others) > 0 {
		s.eventTime = state.NewInput(stage, s.Settle)
		s.peers = flow.Shared[watchers](p)
	}
	s.peers.stages = append(s.peers.stages, stage)
	stage.OnOpen(s.open)
	stage.Stats.Inspect = s.inspect
	s.Control.add(s)
	r := newReader(s, decoder)
	items := flow.Apply(flow.Serial(flow.Apply(flow.From(stage, r), r.newScanStep), r.frame), r.newDecodeStep)
	s.consumed = items.Wanted
	return items
}

// A source holds what lasts from one round to the next.
type source struct {
	Input
	stage  *flow.Stage
	log    *zap.Logger
	policy classify.Policy

	finder   *discover.Finder
	watcher  *discover.Watcher
	observer observer
	// ledger is nil if nothing needs to be remembered.
	ledger      *ledger.Ledger
	waiting     waitList
	remover     remover
	backlog     backlog
	checkpoints checkpoints

	// eventTime is nil unless the source watches files.
	eventTime *state.Input

	// peers has only this source, unless it watches files.
	peers *watchers

	// opened says that ledger is final, and started that the source has begun its rounds.
	opened, started atomic.Bool
	// ended is closed after the last round.
	ended chan struct{}

	// consumed turns false once the pipeline has had enough, and drops what is read.
	consumed func() bool
	// requests are run between rounds.
	requests chan func(context.Context)
	// queued are the jobs that are being read.
	queued atomic.Pointer[[]job]
	// redos are the keys of the entries that are to be read again.
	redos []string
	// settlingSince is when the first listing was made, until its files have settled.
	settlingSince time.Time
	// lastComplete is when the last complete listing was made.
	lastComplete time.Time
	// nextExpiry is when a sweep next looks for the entries that are old enough to forget.
	nextExpiry time.Time
	// lastDenied is when a file last turned out to be inaccessible.
	lastDenied time.Time
}

func (s *source) open(ctx context.Context) (err error) {
	p := s.stage.Pipeline()
	if s.After.active() && !p.Durable() && !p.Atomic() {
		return option.Error("--after needs --state: without it a crash could lose what was read from a removed file")
	}
	s.policy = classify.Policy{Mode: s.mode(), Settle: s.Settle, Stall: s.Stall, OnChange: s.OnChange, RemovalDelay: s.After.Delay}
	if !p.Atomic() || s.After.active() {
		s.ledger, err = ledger.Load(ctx, p.Store(), s.stage.Table())
	}
	if err != nil {
		return err
	}
	s.opened.Store(true)
	if s.Watch && s.ledger != nil {
		s.estimateBacklogBeforeStart(ctx)
	}
	return nil
}

func (s *source) mode() classify.Mode {
	switch {
	case s.stage.Pipeline().Atomic() || s.Assignment != nil && s.Assignment.Final:
		return classify.OneShot
	case s.Watch || s.Assignment != nil:
		return classify.Watching
	}
	return classify.Resumable
}

// waits reports whether the source comes back to the files that are not finished.
func (s *source) waits() bool { return s.policy.Mode == classify.Watching }

func (s *source) run(ctx context.Context, reader jobReader) error {
	defer close(s.ended)
	s.backlog.stopEstimates()
	if err := s.finder.Resolve(ctx); err != nil {
		return err
	}
	if err := s.remover.validate(); err != nil {
		return err
	}
	if s.ledger != nil {
		s.followMovedInputs()
		s.redos = s.ledger.PendingRedos()
		if err := s.remover.recoverAside(ctx); err != nil {
			return err
		}
	}
	s.started.Store(true)
	if s.Watch && slices.ContainsFunc(s.finder.Roots, func(r *discover.Root) bool { return r.Base != discover.Stdin }) {
		return s.watch(ctx, reader)
	}
	if s.Assignment != nil {
		return s.runRound(ctx, reader, s.assignedScope())
	}
	if err := s.runRound(ctx, reader, discover.Scope{Complete: true}); err != nil {
		return err
	}
	for path, t := range s.waiting.files {
		s.finder.Warn("left for a later run: the file is not ready, or is still being written", t.root.Name(path))
	}
	return nil
}

// watch runs rounds until ctx ends.
func (s *source) watch(ctx context.Context, reader jobReader) error {
	defer s.watcher.Listen(ctx)()
	for {
		if err := s.runRound(ctx, reader, s.watcher.NextScope()); err != nil {
			return err
		}
		if err := s.watcher.Wait(ctx); err != nil {
			return err
		}
		select {
		case request := <-s.requests:
			request(ctx)
			s.watcher.Changed("")
		default:
		}
	}
}
