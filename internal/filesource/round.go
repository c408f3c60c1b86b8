package filesource

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/filesource/ledger"
)

// round reads what is new at some paths, or everywhere if paths is nil. It returns
// the pause that its listings ask for.
func (s *source) round(ctx context.Context, r jobReader, paths []string) (pause time.Duration, err error) {
	search := s.finder.NewListing(s.wanted)
	if paths != nil {
		err = search.At(ctx, paths)
	} else {
		if s.ledger != nil {
			s.ledger.NewListing()
		}
		err = search.Everywhere(ctx)
		s.listingGap = search.Interval()
	}
	if err != nil && (s.backlog || !s.Watch || ctx.Err() != nil) {
		return 0, err
	}
	if err != nil {
		s.finder.Warn("cannot look for new files, and will try again", err.Error())
	}
	s.listedAt, s.jobs, s.homes = time.Now(), nil, map[string]uint32{}
	if err := s.plan(ctx, search); err != nil {
		return 0, err
	}
	s.setQueued(s.jobs)
	defer s.setQueued(nil)
	s.countBacklog(s.jobs)
	if s.finder.Watching {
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
	return search.Pause, ctx.Err()
}

// endRound has a round's results booked. Event time is held back until the backlog
// has had time to settle, or the records that wait for that would come late.
func (s *source) endRound(ctx context.Context, r jobReader) error {
	if s.backlog {
		s.settlingSince = s.listedAt
	}
	settling := !s.settlingSince.IsZero()
	if !settling {
		if err := r.catchUp(); err != nil {
			return err
		}
	}
	if err := r.awaitRecorded(ctx, settling); err != nil {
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

func (s *source) setQueued(jobs []job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued = jobs
}

// review follows up on a round that has been booked.
func (s *source) review(ctx context.Context) {
	for i := range s.jobs {
		if j := &s.jobs[i]; j.entry != nil && !j.entry.Retired() {
			switch {
			case j.recorded.Unfinished() || j.entry.Is(ledger.SkippedAtStart):
				s.wait(j.File)
			case j.recorded == ledger.Done && s.Watch:
				s.considerLeaving(j.File)
			}
		}
	}
	if s.Watch && len(s.leaving) > 0 {
		_ = s.takeAway(ctx, s.commit) // logged, and tried again after the next listing
		s.stage.CheckpointBy(time.Now())
	}
	if s.ledger != nil && s.ledger.Dirty() {
		s.stage.CheckpointBy(time.Now().Add(s.stage.Pipeline().Options().Interval))
	}
}
