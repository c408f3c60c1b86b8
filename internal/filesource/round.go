package filesource

import (
	"context"
	"slices"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
	"github.com/streamer/streamer/internal/filesource/ledger"
)

// A round lists files, decides which of their bytes are new, and has those read. It
// ends only once a barrier has recorded the result, so the ledger is up to date whenever
// a file is classified.
type round struct {
	*source
	listing *discover.Listing
	jobs    []job
	// newNames are the names of the queued files, while rotated copies are classified.
	newNames map[string]bool
	// fileSystems caches fileSystemOf, by folder.
	fileSystems map[string]uint32
}

// A job is a file that is to be read from where its entry says.
type job struct {
	*discover.File
	// entry is nil if there is no ledger, and for a pipe.
	entry *ledger.Entry
	// tracked is nil if the file is taken as it is.
	tracked *trackedFile
	// refusal, if set, is reported in place of reading the file.
	refusal error
	// outcome belongs to the frame step until the job has been recorded.
	outcome outcome
}

// A jobReader is the side of the source that knows the type of its items.
type jobReader interface {
	// read emits the jobs' pieces.
	read(ctx context.Context, jobs []job) error
	// catchUp says that all that was found has been emitted.
	catchUp() error
	// awaitRecorded waits for a barrier after all that was emitted. hurry asks for one.
	awaitRecorded(ctx context.Context, hurry bool) error
}

func (s *source) runRound(ctx context.Context, reader jobReader, scope discover.Scope) error {
	if err := s.advanceTables(ctx, scope); err != nil {
		return err
	}
	// An assignment counts as a new listing too, so that no file passes for seen that was not looked at.
	if s.ledger != nil && (scope.Complete || s.Assignment != nil) {
		s.ledger.NewListing()
	}
	listing, err := s.watcher.List(ctx, scope, s.wanted)
	if err != nil {
		return err
	}
	r := &round{source: s, listing: listing, fileSystems: map[string]uint32{}}
	if err := r.queueJobs(ctx); err != nil {
		return err
	}
	if s.OldestFirst {
		r.putOldestFirst()
	}
	if scope.Complete {
		s.lastComplete = listing.Time
	}
	s.queued.Store(&r.jobs)
	defer s.queued.Store(nil)
	s.backlog.start(r.jobs, listing.Time)
	if s.Watch && s.ledger != nil {
		defer r.estimateBacklogMeanwhile(ctx)()
	}
	if !s.Watch {
		s.remover.lastJobs = r.jobs
	}
	if err := reader.read(ctx, r.jobs); err != nil || !s.waits() {
		return err
	}
	return r.end(ctx, reader)
}

// putOldestFirst orders the jobs so that each log is read as it was written.
func (r *round) putOldestFirst() {
	ranks := make(map[*discover.File]discover.RotationRank, len(r.jobs))
	for _, j := range r.jobs {
		ranks[j.File] = discover.RankOf(j.Path)
	}
	slices.SortStableFunc(r.jobs, func(a, b job) int { return ranks[a.File].Compare(ranks[b.File]) })
}

// wanted reports whether a listed file needs to be classified.
func (s *source) wanted(info filestore.Info) bool {
	if info.Kind == filestore.Stream {
		return s.lastComplete.IsZero() // a pipe is read once
	}
	if s.ledger == nil {
		return true
	}
	status, upToDate := s.ledger.MarkSeen(info.Path, discover.VersionOf(info))
	return !upToDate || status == ledger.Done && s.After.active()
}

// end has a round's results recorded. Event time is held back until the files of the
// first listing have had time to settle, or their last records would come late.
func (r *round) end(ctx context.Context, reader jobReader) error {
	if r.listing.First {
		r.settlingSince = r.listing.Time
	}
	settling := !r.settlingSince.IsZero()
	if !settling {
		if err := reader.catchUp(); err != nil {
			return err
		}
	}
	if err := reader.awaitRecorded(ctx, settling); err != nil {
		return err
	}
	r.followUp(ctx)
	r.holdEventTime()
	if !settling || r.waiting.anySettling(r.settlingSince, r.Settle) {
		return ctx.Err()
	}
	r.settlingSince = time.Time{}
	if r.Watch {
		r.logCaughtUp()
	}
	return reader.catchUp()
}

// followUp has the recorded files that are unfinished looked at again, and the finished ones removed.
func (r *round) followUp(ctx context.Context) {
	for i := range r.jobs {
		j := &r.jobs[i]
		if j.tracked == nil {
			continue
		}
		e, _ := r.ledger.Get(j.Path)
		j.tracked.noteReading(j, &e, r.listing.Time)
		if e.Is(ledger.Inaccessible) && !j.entry.Is(ledger.Inaccessible) {
			r.lastDenied = time.Now()
		}
		switch {
		case e.Status.Unfinished() || j.entry.Is(ledger.SkippedAtStart):
			r.wait(j.File, j.tracked, r.policy.NextLook(&j.tracked.Observation))
		case e.Is(ledger.Unverified):
			r.wait(j.File, j.tracked, r.policy.NextComparison(&e, &j.tracked.Observation))
		case e.Status == ledger.Done && r.Watch:
			r.remover.consider(j.File, j.tracked, r.listing.Time)
		}
	}
	if r.Watch && len(r.remover.due) > 0 {
		_ = r.remover.removeDue(ctx, r.commit) // logged, and tried again after the next listing
		r.stage.CheckpointBy(time.Now())
	}
	if r.ledger.Dirty() {
		r.stage.CheckpointBy(time.Now().Add(r.stage.Pipeline().Options().Interval))
	}
}

// wait has a file looked at again, some time after this round's listing.
func (r *round) wait(f *discover.File, t *trackedFile, after time.Duration) {
	r.waiting.add(f.Path, t, r.listing.Time.Add(after))
}
