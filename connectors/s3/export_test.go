package s3

// The limits that tests lower.
var (
	CopyLimit, KeepLimit    = &copyLimit, &keepLimit
	DenialGrace, StallAfter = &denialGrace, &stallAfter
)

var ParseNotification, ReachQueue = parseNotification, reachQueue
