package filesource

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

const stageID = "files"

// From starts a stream of the records of an input's files.
//
// The source emits pieces of files, most of them still unread. Three fused steps
// follow: one reads and scans pieces on every worker, one confirms their seams in
// order, and one decodes the records on every worker again.
func From[T any](p *flow.Pipeline, decoder flow.Decoder[T], input Input) flow.Stream[T] {
	others := slices.DeleteFunc(slices.Clone(input.Paths), func(path string) bool { return path == discover.Stdin })
	if input.Watch && len(others) > 0 && len(others) < len(input.Paths) {
		// Stdin may never end, so it cannot take its turn among files.
		piped := Input{Paths: []string{discover.Stdin}, Watch: true, Stdin: input.Stdin}
		input.Paths = others
		return flow.Merge(From(p, decoder, input), From(p, decoder, piped))
	}
	stage := p.Stage(stageID)
	s := &source{
		Input: input.withDefaults(), finder: input.finder(stage.Log(), &stage.Stats),
		stage: stage, log: stage.Log(), stats: &stage.Stats,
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
	Input
	finder     *discover.Finder
	log        *zap.Logger
	stats      *flow.StageStats
	stage      *flow.Stage
	transcoder func(head []byte) func(io.Reader) io.Reader
	readsWhole func(name string) bool
	// consumed turns false once the pipeline drops what is read, having had enough.
	consumed func() bool
	// ledger is nil if nothing need be remembered.
	ledger   *ledger.Ledger
	requests chan func(context.Context)

	// These belong to the rounds.
	backlog  bool // this is the first
	listedAt time.Time
	// settlingSince is when the backlog was found, until it has settled.
	settlingSince time.Time
	listingGap    time.Duration
	jobs          []job
	queuedNames   map[string]bool   // of the jobs, while rotated files are judged
	homes         map[string]uint32 // by folder
	leaving       []discover.File   // all of them is read, and --after applies
	redos         []string          // keys of entries
	handed        map[string]Handed // by path, in a Share
	surveyed      survey

	mu      sync.Mutex
	waits   map[string]*wait
	nextDue time.Time
	queued  []job // being read
	next    *checkpointSignal
}

// A job is a file that is to be read from where its entry says.
type job struct {
	*discover.File
	// entry is nil if there is no ledger, or for a pipe.
	entry *ledger.Entry
	// settled says that the file has been quiet for long enough to be finished.
	settled bool
	// refusal fails the file unread.
	refusal error
	// recorded is the status that the ledger last got for it.
	recorded ledger.Status
}

// jobReader is the side of the source that knows the type of its items.
type jobReader interface {
	// read emits the jobs' pieces.
	read(ctx context.Context, jobs []job) error
	// catchUp says that all that was found has been emitted.
	catchUp() error
	// awaitRecorded waits for a barrier after all that was emitted. hurry asks for one.
	awaitRecorded(ctx context.Context, hurry bool) error
}

func (s *source) open(ctx context.Context) (err error) {
	p := s.stage.Pipeline()
	if s.After.active() && !p.Durable() && !p.Atomic() {
		return errors.New("--after needs --state: without it a crash could lose what was read from a removed file")
	}
	if !p.Atomic() || s.After.active() {
		if s.ledger, err = ledger.Load(ctx, p.Store(), s.stage.Table()); err != nil {
			return err
		}
	}
	return nil
}

// patient reports whether the source waits for files to settle.
func (s *source) patient() bool { return s.Watch || s.Share != nil && !s.Share.Final }

func (s *source) run(ctx context.Context, r jobReader) error {
	if err := s.finder.Resolve(ctx); err != nil {
		return err
	}
	if err := s.checkAfter(); err != nil {
		return err
	}
	if s.ledger != nil {
		s.relocate()
		s.redos = s.ledger.PendingRedos()
	}
	defer s.Control.attach(s)()
	s.backlog = true
	if s.Watch && slices.ContainsFunc(s.finder.Roots, func(r *discover.Root) bool { return r.Base != discover.Stdin }) {
		return s.watch(ctx, r)
	}
	if s.Share != nil {
		return s.readShare(ctx, r)
	}
	if _, err := s.round(ctx, r, nil); err != nil {
		return err
	}
	for path, w := range s.waits {
		s.finder.Warn("left for a later run: the file is not ready, or is open for writing", w.root.Name(path))
	}
	return nil
}
