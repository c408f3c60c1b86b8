package discover

import (
	"context"
	"testing"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/flow"
)

func TestAbandonedRetryDoesNotLeaveTheInputDown(t *testing.T) {
	var stats flow.StageStats
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_ = NewFinder(Rules{Watch: true}, zap.NewNop(), &stats).stores[0].policy.Do(ctx, func(context.Context) error {
		if stats.Down.Load() {
			cancel()
		}
		return filestore.ErrUnavailable
	})
	if stats.Down.Load() {
		t.Error("the input is still down")
	}
}
