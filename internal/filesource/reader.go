package filesource

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/frame"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

const (
	// pieceSize is how much is read at once, and about how much a batch holds.
	pieceSize = 256 << 10
	// minPiece is what a piece counts for in a batch, however small it is.
	minPiece = 1 << 10
	// aheadBudget bounds the bytes of the files that are fetched ahead.
	aheadBudget = 24 << 20
	// maxAhead is how many files are begun before their turn.
	maxAhead = 256
	// piecesAhead is how many pieces of a file wait for its turn.
	piecesAhead = 4
	// maxUnrecorded is how many files may be read before a checkpoint is due. They stay
	// in memory until then.
	maxUnrecorded = 4096
	// pipePause is the silence after which a pipe counts as caught up.
	pipePause = 20 * time.Millisecond
)

// A reader turns a source's jobs into pieces, and pieces into items.
type reader[T any] struct {
	*source
	decoder flow.Decoder[T]
	out     *flow.Emitter[piece[T]]
	batch   []piece[T]
	weight  int // about how many bytes batch holds

	// life outlasts a request to stop, because the sections that were emitted are still decoded.
	life    context.Context
	endLife context.CancelFunc
	feeds   sync.WaitGroup
	opened  sync.Map // the passes whose content is open

	// These count the batches that have been emitted, framed and recorded in the ledger.
	// emitted belongs to the source, and the fields after it to the frame step.
	emitted          int64
	framed, recorded atomic.Int64
	hasFramed        chan struct{} // signals that framed has grown
	touched          []*pass[T]
	found            frame.Output[T]

	trust trust[T]
}

func newReader[T any](s *source, decoder flow.Decoder[T]) *reader[T] {
	r := &reader[T]{source: s, decoder: decoder, hasFramed: make(chan struct{}, 1)}
	s.stage.OnOpen(func(ctx context.Context) error {
		r.life, r.endLife = context.WithCancel(context.WithoutCancel(ctx))
		s.stage.OnClose(r.close)
		return decoder.Validate()
	})
	return r
}

func (r *reader[T]) close() error {
	r.endLife()
	r.feeds.Wait()
	for _, content := range r.opened.Range {
		_ = content.(filestore.Content).Close() // nothing was written
	}
	return nil
}

// Endless implements flow.Source.
func (r *reader[T]) Endless() bool { return r.Watch }

// Read implements flow.Source. Its position is in the ledger.
func (r *reader[T]) Read(ctx context.Context, _ []byte, out *flow.Emitter[piece[T]]) error {
	r.out = out
	return r.run(ctx, r)
}

// read emits the jobs' pieces in order. Files that need more than ReadAt are fed by
// goroutines, which start ahead of their turn as far as the budget allows.
func (r *reader[T]) read(ctx context.Context, jobs []job) error {
	var (
		ahead []*pass[T]
		spent int64
		mixed chan piece[T]
	)
	if r.Interleave {
		mixed = make(chan piece[T], piecesAhead)
	}
	r.trust.inSeries = false
	r.trust.broken.Store(false)
	for len(jobs) > 0 || len(ahead) > 0 {
		for len(jobs) > 0 && len(ahead) < maxAhead && (len(ahead) == 0 || spent+r.cost(&jobs[0]) <= aheadBudget) {
			p := r.begin(&jobs[0], r.stage.Pipeline().NextFileOrder())
			ahead, jobs = append(ahead, p), jobs[1:]
			r.trustOrCheck(ctx, p, jobs)
			if !p.direct() {
				spent += r.cost(p.job)
				r.startFeed(ctx, p, mixed)
			}
		}
		p := ahead[0]
		ahead[0], ahead = nil, ahead[1:]
		if p.trusted && !r.trust.broken.Load() {
			r.trust.unconfirmed = true
		} else if err := r.confirm(ctx); err != nil {
			return err
		} else if p.trusted {
			p.trusted = false
		}
		if p.pieces == nil {
			if err := p.feed(ctx, r.add); err != nil {
				return err
			}
			continue
		}
		ended, err := r.relay(ctx, p)
		if err != nil {
			return err
		}
		spent -= r.cost(ended.job)
	}
	if err := r.confirm(ctx); err != nil {
		return err
	}
	return r.flush()
}

// cost is how much of aheadBudget a file takes.
func (r *reader[T]) cost(j *job) int64 {
	switch workers := int64(r.stage.Pipeline().Options().Workers); {
	case j.Root.Remote():
		return max(min(j.Size, discover.RangeWindow), aheadBudget/int64(j.Root.Ahead))
	case j.Size <= headSize: // enough of them to fill a batch while they are decoded
		return aheadBudget / max(workers, 8)
	default:
		return aheadBudget / workers
	}
}

// alreadyRead is how many of the file's raw bytes earlier passes have consumed.
func (j *job) alreadyRead() int64 {
	if j.entry == nil || j.entry.Is(ledger.Transcoded) || j.entry.Packed || discover.Compression(j.Path) != "" {
		return 0
	}
	return min(j.entry.Offset, j.Size)
}

func (r *reader[T]) startFeed(ctx context.Context, p *pass[T], pieces chan piece[T]) {
	if pieces == nil {
		pieces = make(chan piece[T], piecesAhead)
	}
	p.pieces = pieces
	r.feeds.Go(func() {
		_ = p.feed(ctx, func(next piece[T]) error { // it fails only when ctx has ended
			select {
			case pieces <- next:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
}

// relay emits what a feed sends until a file ends, and returns that file. It
// differs from p only if files are interleaved.
func (r *reader[T]) relay(ctx context.Context, p *pass[T]) (*pass[T], error) {
	for {
		var pause <-chan time.Time
		if len(p.pieces) == 0 {
			if err := r.flush(); err != nil {
				return nil, err
			}
			if p.Kind == filestore.Stream && r.Watch {
				pause = time.After(pipePause)
			}
		}
		var next piece[T]
		for next.pass == nil {
			select {
			case next = <-p.pieces:
			case <-pause:
				if err := r.out.CaughtUp(); err != nil {
					return nil, err
				}
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		if err := r.add(next); err != nil || next.last && next.member == nil {
			return next.pass, err
		}
	}
}

func (r *reader[T]) add(next piece[T]) error {
	r.batch = append(r.batch, next)
	r.weight += max(next.size, len(next.data), next.section.Bytes, minPiece)
	if r.weight >= pieceSize {
		return r.flush()
	}
	return nil
}

func (r *reader[T]) flush() error {
	if len(r.batch) == 0 {
		return nil
	}
	batch := r.batch
	r.batch, r.weight = make([]piece[T], 0, len(batch)), 0
	r.emitted++
	return r.out.Emit(flow.Batch[piece[T]]{Items: batch}, nil)
}

func (r *reader[T]) catchUp() error { return r.out.CaughtUp() }

func (r *reader[T]) awaitRecorded(ctx context.Context, hurry bool) error {
	for r.ledger != nil {
		next := r.checkpoints.upcoming()
		if r.recorded.Load() == r.emitted {
			return nil
		}
		if hurry {
			r.stage.CheckpointBy(time.Now())
		}
		if err := await(ctx, next.passed); err != nil {
			return err
		}
	}
	return nil
}
