package s3_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/internal/base/retry"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

func TestSilentServerIsReportedBeforeTheTimeout(t *testing.T) {
	for name, fault := range map[string]s3test.Fault{"before the answer": {Freeze: true}, "within the answer": {Stall: true}} {
		t.Run(name, func(t *testing.T) {
			w := fakeWorld(t)
			set(t, s3.StallAfter, 50*time.Millisecond)
			w.client = w.newClient(s3.Config{Timeout: time.Hour})
			w.Put(w.url("a"), "some content")
			info, err := w.client.Store().Stat(t.Context(), w.url("a"))
			w.check(err)
			w.fake.Inject(when(s3test.GetObject, always, fault))

			var down atomic.Bool
			policy := retry.Policy{MaxTries: 1, Observer: &retry.Outage{Log: zap.NewNop(), Down: &down}}
			ctx, cancel := context.WithCancel(t.Context())
			done := make(chan error, 1)
			go func() {
				done <- policy.Do(ctx, func(ctx context.Context) error {
					content, err := w.client.Store().Open(ctx, info)
					if err == nil {
						_, err = content.ReadAt(make([]byte, info.Size), 0)
					}
					return err
				})
			}()
			w.await("the report", down.Load)
			cancel()
			w.fails(<-done, "canceled")
			if down.Load() {
				t.Error("the outage outlasts the request")
			}
		})
	}
}
