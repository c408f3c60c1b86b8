package nats

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// JetStream's error codes, where the client has no name for them.
const (
	codeAccountFull   jetstream.ErrorCode = 10002
	codeNoPeers       jetstream.ErrorCode = 10005
	codeNoResources   jetstream.ErrorCode = 10023
	codeOverlap       jetstream.ErrorCode = 10065
	codeStoreFailed   jetstream.ErrorCode = 10077
	codeIDInFlight    jetstream.ErrorCode = 10158
	codeWriteInFlight jetstream.ErrorCode = 10164
	codeNotAtomic     jetstream.ErrorCode = 10174
	codeBatchDropped  jetstream.ErrorCode = 10176
	codeBatchTooLarge jetstream.ErrorCode = 10199
	codeBatchRepeated jetstream.ErrorCode = 10201
	codeManyBatches   jetstream.ErrorCode = 10210
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// temporary marks an error that waiting may cure.
type temporary struct{ error }

func (t temporary) Unwrap() error { return t.error }

func isTemporary(err error) bool {
	if _, ok := errors.AsType[temporary](err); ok {
		return true
	}
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return (refusal.Code == 503 || refusal.Code == 429 || hasCode(err, codeAccountFull, codeNoPeers)) &&
			!hasCode(err, jetstream.JSErrCodeJetStreamNotEnabledForAccount)
	}
	return isUnanswered(err)
}

func isUnanswered(err error) bool {
	// A TLS alert is an OpError too, but is an answer.
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op != "remote error"
	}
	return slices.ContainsFunc([]error{
		context.DeadlineExceeded, io.EOF, nats.ErrTimeout, nats.ErrNoServers, nats.ErrNoResponders,
		nats.ErrDisconnected, nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting,
	}, func(target error) bool { return errors.Is(err, target) })
}

// explain adds to a temporary error what a user can do about it.
func explain(err error) error {
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return fmt.Errorf("JetStream does not answer, so it is starting, electing a leader or not enabled (nats-server -js): %w", err)
	case hasCode(err, codeAccountFull, codeNoResources, codeStoreFailed):
		return fmt.Errorf("the stream is full: purge what has been read, or raise its limit (for --serve-nats, --serve-nats-max-size): %w", err)
	case hasCode(err, codeNoPeers):
		return fmt.Errorf("too few servers are up: start them, or lower --nats-replicas: %w", err)
	}
	return err
}
