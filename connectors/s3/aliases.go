package s3

import "github.com/streamer/streamer/internal/remote"

type (
	denials       = remote.Denials
	stallReporter = remote.StallReporter
)

var tuneTransport = remote.TuneTransport
