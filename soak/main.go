// Soak kills the streamer daemon again and again while many writers fill its input folder.
// It then checks that a directory, S3, NATS and a Delta table each got every record once, whole and in
// its file's order. It starts its own servers on loopback. Run as root on Linux, it runs
// the daemon as another user than the writers.
//
//	go run ./soak [-kills 1000] [-events=false] [-writers REGEXP] [-binary FILE]
//
// The flag -h lists the other flags.
package main

import (
	"flag"
	"os"
	"testing"
	"time"
)

// A config holds the settings of one soak. The flags in main describe them.
type config struct {
	seed                         uint64
	kills                        int
	calm, rotation, pause, stall time.Duration
	events                       bool
	writers, binary              string
}

func main() {
	var c config
	flags := flag.NewFlagSet("soak", flag.ExitOnError)
	flags.Uint64Var(&c.seed, "seed", 1, "chooses what is written, and when the daemon is killed")
	flags.IntVar(&c.kills, "kills", 1000, "how often the daemon is killed")
	flags.DurationVar(&c.calm, "calm", time.Minute, "how long the daemon then runs undisturbed, which is when leaks show")
	flags.DurationVar(&c.rotation, "rotation", 3*time.Second, "the mean time between two rotations of a log")
	flags.DurationVar(&c.pause, "pause", 5*time.Second, "the longest pause of a writer; at most a third of -stall")
	flags.DurationVar(&c.stall, "stall", 15*time.Second, "the daemon's --stall; 0 leaves that flag out")
	flags.BoolVar(&c.events, "events", true, "false turns the daemon's change events off, as on a network file system")
	flags.StringVar(&c.writers, "writers", "", "runs only the writers whose names match this regular expression")
	flags.StringVar(&c.binary, "binary", "", "a prebuilt streamer; without it, the soak builds the one in this repository")
	_ = flags.Parse(os.Args[1:]) // exits on an error

	// The S3 and NATS servers need a *testing.T, so the soak runs as a test.
	os.Args = []string{os.Args[0], "-test.v"}
	matchAll := func(_, _ string) (bool, error) { return true, nil }
	testing.Main(matchAll, []testing.InternalTest{{Name: "Soak", F: c.run}}, nil, nil)
}
