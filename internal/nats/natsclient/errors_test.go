package natsclient

import (
	"errors"
	"fmt"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

// The errors come from the server's own constructors, so the test follows its codes.
func TestWhichServerErrorsAreWaitedFor(t *testing.T) {
	cause := errors.New("some cause")
	for want, refusals := range map[string][]*server.ApiError{
		"unavailable": {
			server.NewJSStreamOfflineError(), server.NewJSConsumerOfflineError(), server.NewJSStreamOfflineReasonError(cause),
			server.NewJSConsumerOfflineReasonError(cause), server.NewJSClusterNotAvailError(), server.NewJSClusterNotLeaderError(),
			server.NewJSClusterNotAssignedError(), server.NewJSRaftGeneralError(cause), server.NewJSStreamInvalidError(),
			server.NewJSStreamGeneralError(server.ErrStoreClosed), server.NewJSStreamCreateError(server.ErrServerNotRunning),
			server.NewJSStreamStoreFailedError(server.ErrStoreClosed),
		},
		"busy or full": {
			server.NewJSAccountResourcesExceededError(), server.NewJSInsufficientResourcesError(), server.NewJSStorageResourcesExceededError(),
			server.NewJSMemoryResourcesExceededError(), server.NewJSStreamStoreFailedError(server.ErrMaxBytes), server.NewJSStreamTooManyRequestsError(),
			server.NewJSMaximumConsumersLimitError(), server.NewJSClusterNoPeersError(cause), server.NewJSClusterIncompleteError(),
		},
		"permanent": {
			server.NewJSNotEnabledForAccountError(), server.NewJSStreamSealedError(), server.NewJSStreamInvalidConfigError(cause),
			server.NewJSStreamReplicasNotSupportedError(), server.NewJSMaximumStreamsLimitError(), server.NewJSConsumerCreateError(cause),
		},
	} {
		for _, refusal := range refusals {
			err := fmt.Errorf("wrapped: %w", &jetstream.APIError{Code: refusal.Code, ErrorCode: jetstream.ErrorCode(refusal.ErrCode), Description: refusal.Description})
			if IsTemporary(err) != (want != "permanent") || isUnavailable(err) != (want == "unavailable") {
				t.Errorf("%v is not taken as %s", err, want)
			}
		}
	}
}
