// Soak kills the streamer daemon again and again while writers append to, rotate and
// drop files, and then checks that a directory, S3 and NATS each got every record once.
// It builds the daemon and starts its own servers on loopback.
//
//	go run ./soak [-kills 1000] [-calm 1m] [-rotation 3s] [-seed 1]
package main

import (
	"flag"
	"os"
	"testing"
	"time"
)

// A plan says how a soak goes.
type plan struct {
	seed  uint64
	kills int
	// calm is how long the daemon then runs undisturbed, which is when leaks show.
	calm time.Duration
	// rotation is the mean time between two rotations of a log.
	rotation time.Duration
}

func main() {
	var p plan
	flags := flag.NewFlagSet("soak", flag.ExitOnError)
	flags.Uint64Var(&p.seed, "seed", 1, "chooses what is written, and when the daemon is killed")
	flags.IntVar(&p.kills, "kills", 1000, "how often the daemon is killed")
	flags.DurationVar(&p.calm, "calm", time.Minute, "how long it then runs undisturbed")
	flags.DurationVar(&p.rotation, "rotation", 3*time.Second, "the mean time between two rotations of a log")
	_ = flags.Parse(os.Args[1:]) // exits on an error

	// The servers are those of the tests, so the soak runs as one.
	os.Args = []string{os.Args[0], "-test.v"}
	everything := func(_, _ string) (bool, error) { return true, nil }
	testing.Main(everything, []testing.InternalTest{{Name: "Soak", F: p.run}}, nil, nil)
}
