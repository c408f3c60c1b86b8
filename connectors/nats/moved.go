package nats

import (
	"context"

	"github.com/streamer/streamer/internal/nats/natsclient"
)

// Redact returns a NATS URL without its credentials, even if it is malformed.
func Redact(rawURL string) string { return natsclient.Redact(rawURL) }

// Check reaches the server and says what would be read. It changes nothing.
func (in Input) Check(ctx context.Context) (string, error) {
	return natsclient.Connection(in.Connection).CheckInput(ctx, in.URL)
}

// Check reaches the server and says what publishing would do. It changes nothing.
func (o Output) Check(ctx context.Context) (string, error) {
	return natsclient.Connection(o.Connection).CheckOutput(ctx, o.URL)
}
