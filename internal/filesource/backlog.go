package filesource

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/filesource/discover"
)

const (
	// minEstimateInterval keeps rounds that are merely busy from paying for estimates.
	minEstimateInterval = time.Second
	// listingPause is how many times as long as an estimate took the next one waits, before the start.
	listingPause = 20
)

// A backlog keeps the statistics of the bytes that are found and not yet read.
type backlog struct {
	stats *flow.StageStats
	// estimated are the bytes that have arrived while the current round could not go on.
	estimated      int64
	estimatedSince time.Time
	// stopEstimates ends those that are made before the source starts.
	stopEstimates func()
}

// start counts a round's jobs, in place of the last estimate.
func (b *backlog) start(jobs []job, listed time.Time) {
	var bytes int64
	for i := range jobs {
		bytes += jobs[i].Size - jobs[i].alreadyRead()
	}
	if b.estimated > 0 {
		listed = b.estimatedSince
	}
	b.stats.BacklogSince.Store(listed.UnixNano())
	b.add(bytes - b.estimated)
	b.estimated = 0
}

func (b *backlog) add(bytes int64) {
	if b.stats.Backlog.Add(bytes) == 0 {
		b.stats.BacklogSince.Store(0)
	}
}

func (b *backlog) setEstimate(bytes int64) {
	if b.estimated == 0 {
		b.estimatedSince = time.Now()
	}
	b.stats.BacklogSince.CompareAndSwap(0, b.estimatedSince.UnixNano())
	b.add(bytes - b.estimated)
	b.estimated = bytes
}

// estimateBacklogMeanwhile keeps the backlog true while a round takes long, as it does
// when an output is blocked. It lists the input as often as rounds would, and only counts.
func (r *round) estimateBacklogMeanwhile(ctx context.Context) (stop func()) {
	return repeat(ctx, max(r.watcher.Interval(), minEstimateInterval), func(ctx context.Context) { r.estimateBacklog(ctx, r.finder) })
}

// estimateBacklogBeforeStart does the same while the pipeline waits for an output to open.
// It has a finder of its own, which takes no part in rounds and logs nothing.
func (s *source) estimateBacklogBeforeStart(ctx context.Context) {
	if s.StartAtEnd && !s.ledger.Started() {
		return
	}
	var finder *discover.Finder
	s.backlog.stopEstimates = repeat(ctx, minEstimateInterval, func(ctx context.Context) {
		if finder == nil {
			fresh := s.Input.finder(zap.NewNop(), new(flow.StageStats))
			if fresh.Resolve(ctx) != nil {
				return // the source meets the fault too, and reports it
			}
			finder = fresh
		}
		started := time.Now()
		(&round{source: s}).estimateBacklog(ctx, finder)
		retry.Sleep(ctx, max(s.Poll-minEstimateInterval, listingPause*time.Since(started)))
	})
	s.stage.OnClose(func() error {
		s.backlog.stopEstimates()
		return nil
	})
}

// repeat calls f after each interval, until stop is called.
func repeat(ctx context.Context, interval time.Duration, f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for retry.Sleep(ctx, interval) {
			f(ctx)
		}
	}()
	return func() { cancel(); <-stopped }
}

func (r *round) estimateBacklog(ctx context.Context, finder *discover.Finder) {
	queued := make(map[string]*discover.File, len(r.jobs))
	for i := range r.jobs {
		queued[r.jobs[i].Path] = r.jobs[i].File
	}
	unread := func(info filestore.Info) int64 { return r.unreadBytes(info, queued[info.Path]) }
	listing, err := finder.List(ctx, discover.Scope{Complete: true}, func(info filestore.Info) bool { return unread(info) > 0 })
	if err != nil {
		return // the next round meets the fault too, and reports it
	}
	var bytes int64
	for _, f := range listing.Files {
		if !f.AwaitsMarker {
			bytes += unread(f.Info)
		}
	}
	r.backlog.setEstimate(bytes)
}

// unreadBytes estimates, without opening it, how much of a file is in neither the ledger
// nor the version that is queued, which may be nil.
func (s *source) unreadBytes(info filestore.Info, queued *discover.File) int64 {
	e, known := s.ledger.Get(info.Path)
	if queued != nil {
		e.Version, e.ID, e.Size = queued.Version(), queued.ID, queued.Size
	} else if info.ID != 0 && (!known || e.ID != info.ID) {
		for _, renamed := range s.ledger.WithID(info.ID) {
			e = renamed
		}
	}
	if e.Version == discover.VersionOf(info) || info.ID != 0 && e.ID == info.ID && e.Size <= info.Size {
		return info.Size - e.Size
	}
	return info.Size
}
