package nats

import (
	"context"
	"time"

	"github.com/streamer/streamer/internal/base/retry"
)

// backlogInterval is how often the backlog is counted while the pipeline blocks the source.
const backlogInterval = time.Second

// setBacklog reports a number of unread messages. The server counts only messages, so
// their size is estimated from those that have been read.
func (s *source) setBacklog(pending uint64) {
	stats := &s.stage.Stats
	stats.Backlog.Store(int64(pending) * max(s.bytes/max(s.messages, 1), 1))
	if pending == 0 {
		stats.BacklogSince.Store(0)
	} else {
		stats.BacklogSince.CompareAndSwap(0, time.Now().UnixNano())
	}
}

// trackBacklog keeps the backlog up to date until stop is called. It is for the time
// in which the source waits for the pipeline, and so learns nothing from new messages.
func (s *source) trackBacklog(ctx context.Context) (stop func()) {
	stream, after := s.reader.stream, s.reader.bookmark.passed()
	if stream.Stream == nil || !s.input.Watch { // messages that arrive later are not for this run
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan struct{})
	timer := time.AfterFunc(backlogInterval, func() {
		defer close(stopped)
		for ok := true; ok; ok = retry.Sleep(ctx, backlogInterval) {
			if pending, err := stream.Pending(ctx, stream.Filter, after); err == nil { // otherwise the last figure stays
				s.setBacklog(pending)
			}
		}
	})
	return func() {
		cancel()
		if !timer.Stop() {
			<-stopped
		}
	}
}
