package s3

// The limits that tests lower.
var (
	CopyLimit               = &copyLimit
	DenialGrace, StallAfter = &denialGrace, &stallAfter
)

var ParseNotification, ReachQueue = parseNotification, reachQueue
