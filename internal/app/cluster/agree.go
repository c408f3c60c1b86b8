package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/nats/natsstore"
)

// A laneStore is a lane's state, through which an encoder can also agree with the
// other lanes on what their parts share, such as column types.
type laneStore struct {
	*natsstore.Store
	cluster *cluster
}

// Capabilities adds Agree to those of the lane's own store.
func (s laneStore) Capabilities() checkpoint.Capabilities {
	capabilities := s.Store.Capabilities()
	capabilities.Agree = s.agree
	return capabilities
}

// agree returns, for each name in proposals, the first value that any lane has
// proposed for it under this topic.
func (s laneStore) agree(ctx context.Context, topic string, proposals map[string][]byte) (agreed map[string][]byte, err error) {
	key := fmt.Sprintf("%s%x", agreedPrefix, sha256.Sum256([]byte(topic)))
	err = s.cluster.retryThroughOutage(ctx, func(ctx context.Context) error {
		earlier, revision, err := get[map[string][]byte](ctx, s.cluster.state, key)
		agreed = maps.Clone(proposals)
		maps.Copy(agreed, earlier)
		if err != nil || len(agreed) == len(earlier) {
			return err
		}
		return set(ctx, s.cluster.state, key, agreed, revision)
	})
	return agreed, err
}
