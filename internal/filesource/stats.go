package filesource

import (
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
)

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

// watchers are the sources of a pipeline that watch files.
type watchers struct {
	stages   []*flow.Stage
	caughtUp atomic.Int32
}

// logCaughtUp is called once by each source. The last of its peers logs for them all.
func (s *source) logCaughtUp() {
	if int(s.peers.caughtUp.Add(1)) != len(s.peers.stages) {
		return
	}
	var files, records int64
	for _, stage := range s.peers.stages {
		files, records = files+stage.Stats.Files.Load(), records+stage.Stats.Records.Load()
	}
	s.stage.Pipeline().Options().Log.Info("caught up", zap.Int64("files", files), zap.Int64("records", records))
}
