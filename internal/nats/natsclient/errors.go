package natsclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/base/option"
)

// JetStream's error codes that the client library has no name for. The server lists
// them all in its errors.json.
const (
	codeNoPeers        jetstream.ErrorCode = 10005
	codeManyConsumers  jetstream.ErrorCode = 10026
	codeSubjectOverlap jetstream.ErrorCode = 10065
	codeNotClustered   jetstream.ErrorCode = 10074
	codeNoTier         jetstream.ErrorCode = 10120 // the account may not have this number of replicas
)

// unavailableCodes mean that a server is down, restarting or changing its role.
var unavailableCodes = []jetstream.ErrorCode{
	10007,        // not yet assigned to this server
	10008,        // JetStream has no leader
	10009,        // no longer the leader
	10041,        // an error of the Raft layer
	10096,        // the stream is being stopped
	10118, 10119, // the stream or the consumer is offline
	10194, 10195, // the same, on a server that has yet to be upgraded
}

// fullCodes mean that a stream, an account or a server has no room.
var fullCodes = []jetstream.ErrorCode{
	10002,        // the account's limits
	10023,        // the server's limits
	10028, 10047, // the server's memory or storage, for a new stream
	10077, // the stream's limits
}

// shuttingDown matches the internal errors that a stopping server passes on under
// general codes, such as "could not create consumer".
var shuttingDown = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(stream|consumer|store is|raft: node is) closed|server is not running|shutting down`)
})

// HasCode reports whether err is a JetStream error with one of the codes.
func HasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// Temporary marks an error as one that may go away by waiting.
func Temporary(err error) error { return temporary{err} }

type temporary struct{ error }

func (t temporary) Unwrap() error { return t.error }

// IsTemporary reports whether an error may go away by waiting.
func IsTemporary(err error) bool {
	if _, marked := errors.AsType[temporary](err); marked || isUnavailable(err) {
		return true
	}
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	if !ok || refusal.ErrorCode == jetstream.JSErrCodeJetStreamNotEnabledForAccount {
		return false
	}
	return refusal.Code == http.StatusServiceUnavailable || refusal.Code == http.StatusTooManyRequests ||
		HasCode(err, fullCodes...) || HasCode(err, codeNoPeers, codeManyConsumers)
}

// isUnavailable reports whether the server or the stream is out of reach, as opposed to busy or full.
func isUnavailable(err error) bool {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return HasCode(err, unavailableCodes...) || shuttingDown().MatchString(refusal.Description)
	}
	// A server gives this reason for closing a new connection only as text.
	return isUnanswered(err) || errors.Is(err, errNoLeader) ||
		err != nil && strings.Contains(strings.ToLower(err.Error()), nats.MAX_CONNECTIONS_ERR)
}

// isUnanswered reports whether no reply came from JetStream at all.
func isUnanswered(err error) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op != "remote error" // that is a TLS alert, with which the server has answered
	}
	return slices.ContainsFunc([]error{
		context.DeadlineExceeded, io.EOF, io.ErrUnexpectedEOF, nats.ErrTimeout, nats.ErrNoServers, nats.ErrNoResponders,
		nats.ErrDisconnected, nats.ErrStaleConnection, nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting,
	}, func(target error) bool { return errors.Is(err, target) })
}

// explainTemporary adds to a temporary error what a user can do about it.
func explainTemporary(err error) error {
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return option.Errorf("JetStream does not answer, so it is starting, electing a leader, not enabled (nats-server -js) or in another domain (--nats-domain): %w", err)
	case HasCode(err, fullCodes...):
		return option.Errorf("the stream is full: purge what has been read, or raise its limit (for --serve-nats, --serve-nats-max-size): %w", err)
	case HasCode(err, codeNoPeers):
		return option.Errorf("too few servers are up: start them, or lower --nats-replicas: %w", err)
	}
	return err
}

// explainDenied adds advice to a permission violation. It returns nil for any other error.
func explainDenied(err error) error {
	if !errors.Is(err, nats.ErrPermissionViolation) {
		return nil
	}
	return fmt.Errorf("%w; grant that to this NATS user", err)
}
