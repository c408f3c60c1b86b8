package filesource

import "github.com/streamer/streamer/flow"

// maxFailures is how many failed files a source's statistics name.
const maxFailures = 10

// inspect implements flow.StageStats.Inspect.
func (s *source) inspect() (stats flow.FileStats) {
	stats.Missing = s.finder.Missing()
	if s.eventTime != nil {
		stats.HeldBy = s.eventTime.Holder()
	}
	if !s.opened.Load() || s.ledger == nil {
		return stats
	}
	failed, first := s.ledger.Failures(maxFailures)
	stats.Failed = int64(failed)
	for _, receipt := range first {
		stats.Failures = append(stats.Failures, flow.Fault{Path: receipt.Path, Cause: receipt.Cause})
	}
	// The others have been read, and wait only to be compared or removed.
	for path, size := range s.waiting.sizes() {
		if e, known := s.ledger.Get(path); !known || e.Size != size || e.Status.Unfinished() {
			stats.Waiting++
		}
	}
	return stats
}
