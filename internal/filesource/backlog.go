package filesource

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/internal/filesource/discover"
)

// minSurveyGap keeps surveys away from rounds that are merely busy.
const minSurveyGap = time.Second

// A survey is the input that was found while a round could not go on.
type survey struct {
	bytes int64
	since time.Time
}

// countBacklog puts a round's jobs in the statistics, in place of the last survey.
func (s *source) countBacklog(jobs []job) {
	var bytes int64
	for i := range jobs {
		bytes += jobs[i].Size - jobs[i].alreadyRead()
	}
	since := s.listedAt
	if s.surveyed.bytes > 0 {
		since = s.surveyed.since
	}
	s.stats.BacklogSince.Store(since.UnixNano())
	s.addBacklog(bytes - s.surveyed.bytes)
	s.surveyed = survey{}
}

func (s *source) addBacklog(bytes int64) {
	if s.stats.Backlog.Add(bytes) == 0 {
		s.stats.BacklogSince.Store(0)
	}
}

// surveyMeanwhile keeps the backlog true while a round takes long, as it does when an
// output is blocked. It lists the input as often as rounds would, and only counts.
func (s *source) surveyMeanwhile(ctx context.Context, jobs []job) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-time.After(max(s.listingGap, minSurveyGap)):
				s.survey(ctx, jobs)
			case <-ctx.Done():
				return
			}
		}
	}()
	return func() { cancel(); <-stopped }
}

func (s *source) survey(ctx context.Context, jobs []job) {
	search := s.finder.NewListing(func(info filestore.Info) bool { return s.unread(info, jobs) > 0 })
	if search.Everywhere(ctx) != nil {
		return // the next round meets the fault too, and reports it
	}
	found := survey{since: s.surveyed.since}
	for _, f := range search.Files {
		if !f.AwaitsMarker {
			found.bytes += s.unread(f.Info, jobs)
		}
	}
	if s.surveyed.bytes == 0 {
		found.since = time.Now()
	}
	s.stats.BacklogSince.CompareAndSwap(0, found.since.UnixNano())
	s.addBacklog(found.bytes - s.surveyed.bytes)
	s.surveyed = found
}

// unread estimates, without opening it, how much of a file is in neither the ledger
// nor the jobs.
func (s *source) unread(info filestore.Info, jobs []job) int64 {
	e, known := s.ledger.Get(info.Path)
	if j := jobAt(jobs, info.Path); j != nil {
		e.Version, e.ID, e.Size = j.Version(), j.ID, j.Size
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

// jobAt finds a job among some that are in path order.
func jobAt(jobs []job, path string) *job {
	if i, found := slices.BinarySearchFunc(jobs, path, func(j job, path string) int { return strings.Compare(j.Path, path) }); found {
		return &jobs[i]
	}
	return nil
}
