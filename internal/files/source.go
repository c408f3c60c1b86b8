package files

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/volume"
)

const stageID = "files"

// From starts a stream of the records of an input's files.
//
// The source emits pieces of files, most of them still unread. Three fused steps
// follow: one reads and scans pieces on every worker, one confirms their seams in
// order, and one decodes the records on every worker again.
func From[T any](p *flow.Pipeline, decoder flow.Decoder[T], input Input) flow.Stream[T] {
	others := slices.DeleteFunc(slices.Clone(input.Paths), func(path string) bool { return path == stdin })
	if input.Watch && len(others) > 0 && len(others) < len(input.Paths) {
		// Stdin may never end, so it cannot take its turn among files.
		piped := Input{Paths: []string{stdin}, Watch: true, Stdin: input.Stdin}
		input.Paths = others
		return flow.Merge(From(p, decoder, input), From(p, decoder, piped))
	}
	stage := p.Stage(stageID)
	s := &source{
		finder: newFinder(input, stage.Log(), &stage.Stats), stage: stage,
		transcoder: decoder.Transcoder,
		readsWhole: func(name string) bool { return decoder.Whole(&flow.File{Path: name}) != nil },
		waits:      map[string]*wait{}, next: newCheckpoint(), requests: make(chan func(context.Context)),
	}
	stage.OnOpen(s.open)
	r := newReader(s, decoder)
	items := flow.Apply(flow.Serial(flow.Apply(flow.From(stage, r), r.newScanStep), r.frame), r.newDecodeStep)
	s.consumed = items.Wanted
	return items
}

// A source decides what to read. It works in rounds: it looks at files, judges
// them by the ledger, has the new bytes read, and waits until a barrier has
// booked the result. So the ledger is up to date whenever a file is judged.
type source struct {
	*finder
	stage      *flow.Stage
	transcoder func(head []byte) func(io.Reader) io.Reader
	readsWhole func(name string) bool
	// consumed turns false once the pipeline drops what is read, having had enough.
	consumed func() bool
	// ledger is nil if nothing need be remembered.
	ledger   *ledger
	requests chan func(context.Context)

	// These belong to the round.
	backlog bool // it is the first
	looked  time.Time
	// settlingSince is when the backlog was found, until it has settled.
	settlingSince time.Time
	jobs          []job
	homes         map[string]uint32
	leaving       []file // all of them is read, and --after applies
	redos         []string
	handed        map[string]Handed
	listingGap    time.Duration
	surveyed      survey

	mu      sync.Mutex
	waits   map[string]*wait
	nextDue time.Time
	queued  []job // being read
	next    *checkpointSignal
}

// A job is a file that is to be read from where its entry says.
type job struct {
	*file
	// entry is nil if there is no ledger, or for a pipe.
	entry *entry
	// settled says that the file has been quiet for long enough to be finished.
	settled bool
	// refusal fails the file unread.
	refusal error
}

// A checkpointSignal tells of a coming checkpoint.
type checkpointSignal struct{ passed, committed chan struct{} }

func newCheckpoint() *checkpointSignal {
	return &checkpointSignal{make(chan struct{}), make(chan struct{})}
}

// jobReader is the side of the source that knows the type of its items.
type jobReader interface {
	// read emits the jobs' pieces.
	read(ctx context.Context, jobs []job) error
	// catchUp says that all that was found has been emitted.
	catchUp() error
	// awaitBooking waits for a barrier after all that was emitted. hurry asks for one.
	awaitBooking(ctx context.Context, hurry bool) error
}

func (s *source) open(ctx context.Context) (err error) {
	p := s.stage.Pipeline()
	if s.After.active() && !p.Durable() && !p.Atomic() {
		return errors.New("--after needs --state: without it a crash could lose what was read from a removed file")
	}
	if !p.Atomic() || s.After.active() {
		if s.ledger, err = loadLedger(ctx, p.Store(), s.stage.Table()); err != nil {
			return err
		}
	}
	return nil
}

// patient reports whether the source waits for files to settle.
func (s *source) patient() bool { return s.Watch || s.Share != nil && !s.Share.Final }

func (s *source) run(ctx context.Context, r jobReader) error {
	if err := s.resolve(ctx); err != nil {
		return err
	}
	if err := s.checkAfter(); err != nil {
		return err
	}
	if s.ledger != nil {
		s.relocate()
		s.redos = s.ledger.pendingRedos()
	}
	defer s.Control.attach(s)()
	s.backlog = true
	if s.Watch && slices.ContainsFunc(s.roots, func(r *root) bool { return r.base != stdin }) {
		return s.watch(ctx, r)
	}
	if s.Share != nil {
		return s.readShare(ctx, r)
	}
	if _, err := s.round(ctx, r, nil); err != nil {
		return err
	}
	for path, w := range s.waits {
		s.warn("left for a later run: the file is not ready, or is open for writing", w.root.name(path))
	}
	return nil
}

// round reads what is new at some paths, or everywhere if paths is nil. It returns
// the pause that its listings ask for.
func (s *source) round(ctx context.Context, r jobReader, paths []string) (pause time.Duration, err error) {
	search := s.newSearch(s.wanted)
	if paths != nil {
		err = search.at(ctx, paths)
	} else {
		if s.ledger != nil {
			s.ledger.newListing()
		}
		err = search.everywhere(ctx)
		s.listingGap = search.gap()
	}
	if err != nil && (s.backlog || !s.Watch || ctx.Err() != nil) {
		return 0, err
	}
	if err != nil {
		s.warn("cannot look for new files, and will try again", err.Error())
	}
	s.looked, s.jobs, s.homes = time.Now(), nil, map[string]uint32{}
	if err := s.plan(ctx, search); err != nil {
		return 0, err
	}
	s.setQueued(s.jobs)
	defer s.setQueued(nil)
	s.countBacklog(s.jobs)
	if s.follows {
		defer s.surveyMeanwhile(ctx, s.jobs)()
	}
	if err := r.read(ctx, s.jobs); err != nil {
		return 0, err
	}
	if s.patient() {
		if err := s.endRound(ctx, r); err != nil {
			return 0, err
		}
	}
	s.backlog = false
	return search.pause, ctx.Err()
}

// endRound has a round's results booked. Event time is held back until the backlog
// has had time to settle, or the records that wait for that would come late.
func (s *source) endRound(ctx context.Context, r jobReader) error {
	if s.backlog {
		s.settlingSince = s.looked
	}
	settling := !s.settlingSince.IsZero()
	if !settling {
		if err := r.catchUp(); err != nil {
			return err
		}
	}
	if err := r.awaitBooking(ctx, settling); err != nil {
		return err
	}
	s.review(ctx)
	if !settling || s.waitsToSettle(s.settlingSince) {
		return nil
	}
	if s.settlingSince = (time.Time{}); s.Watch {
		s.log.Info("caught up", zap.Int64("files", s.stats.Files.Load()), zap.Int64("records", s.stats.Records.Load()))
	}
	return r.catchUp()
}

// wanted reports whether a file needs to be judged.
func (s *source) wanted(info volume.Info) bool {
	if info.Kind == volume.Stream {
		return s.backlog
	}
	if s.ledger == nil {
		return true
	}
	status, stands := s.ledger.see(info.Path, stampOf(info))
	return !stands || status == done && s.After.active()
}

func (s *source) setQueued(jobs []job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued = jobs
}

// review follows up on a round that has been booked.
func (s *source) review(ctx context.Context) {
	for i := range s.jobs {
		if j := &s.jobs[i]; j.entry != nil && !j.entry.retired() {
			switch e, _ := s.ledger.get(j.entry.key); {
			case e.status.unfinished() || j.entry.is(skipping):
				s.wait(j.file)
			case e.status == done && s.Watch:
				s.considerLeaving(j.file)
			}
		}
	}
	if s.Watch && len(s.leaving) > 0 {
		_ = s.takeAway(ctx, s.commit) // logged, and tried again after the next listing
		s.stage.CheckpointBy(time.Now())
	}
	if s.ledger != nil && s.ledger.dirty() {
		s.stage.CheckpointBy(time.Now().Add(s.stage.Pipeline().Options().Interval))
	}
}

// commit waits until the ledger as it is now has been committed.
func (s *source) commit(ctx context.Context) error {
	s.mu.Lock()
	next := s.next
	s.mu.Unlock()
	s.stage.CheckpointBy(time.Now())
	return await(ctx, next.committed)
}

// checkpoint adds the ledger to a barrier's checkpoint.
func (s *source) checkpoint(barrier *flow.Barrier) {
	s.mu.Lock()
	this := s.next
	s.next = newCheckpoint()
	s.mu.Unlock()
	if s.ledger != nil {
		s.ledger.save(s.stage.Put, s.stage.Delete)
	}
	close(this.passed)
	barrier.AfterCommit(func(ctx context.Context) error {
		close(this.committed)
		if barrier.Drained && s.Share != nil {
			defer s.endShare()
		}
		if barrier.Drained && !s.Watch && s.After.active() {
			return s.takeAwayAtEnd(ctx)
		}
		return nil
	})
}

func await(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *source) info(message string, f *file) {
	s.log.Info(message, zap.String("path", f.root.name(f.Path)))
}
