package s3

import "github.com/streamer/streamer/internal/remote"

// The limits that tests lower.
var (
	CopyLimit               = &copyLimit
	DenialGrace, StallAfter = &remote.DenialGrace, &remote.StallAfter
)

var ParseNotification, ReachQueue = parseNotification, reachQueue
