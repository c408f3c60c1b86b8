package s3

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/retry"
)

func isUnavailable(err error) bool { return errors.Is(err, filestore.ErrUnavailable) }

// patience says how long an output waits out an outage, and where it reports one.
type patience struct {
	log   *zap.Logger
	stats *flow.StageStats
	limit time.Duration // for ever unless positive
}

// with returns a session that has the same connections and waits out outages.
func (s session) with(p *patience) *session {
	s.retry = &retry.Policy{
		Temporary: isUnavailable, FirstPause: 10 * time.Millisecond, MaxPause: 5 * time.Second, Limit: p.limit,
		Observer: &retry.Outage{Name: "S3", Log: p.log, Down: &p.stats.Down}, Grace: 150 * time.Millisecond,
	}
	return &s
}

// hasty returns a session for what the next run could also do. It waits out no outage.
func (s session) hasty() *session {
	s.retry = &retry.Policy{Temporary: isUnavailable, FirstPause: 10 * time.Millisecond, MaxTries: 5}
	return &s
}
