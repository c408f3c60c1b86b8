package cluster

// Lane 0 only checks the outputs. The others are numbered so that a lane's number says what it is for.
const (
	// rosterLane has the rosters.
	rosterLane = 1
	// firstPartitionLane is that of the first partition of the first shuffle.
	firstPartitionLane = 9_000_000
	// The lanes of input n's files follow rosterLane + n*inputLanes.
	inputLanes = 10_000_000
)

// inputOf returns the input whose files a lane reads.
func inputOf(lane int) int { return lane / inputLanes }

// firstLaneOf returns the first lane for the files of an input.
func firstLaneOf(input int) int { return input*inputLanes + rosterLane + 1 }
