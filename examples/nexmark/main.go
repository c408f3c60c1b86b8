// Command nexmark writes the events that the pipelines beside it read.
package main

import (
	"flag"
	"log"

	"github.com/streamer/streamer/bench/nexmark"
)

func main() {
	dir := flag.String("dir", "examples/nexmark/data", "where the events go")
	events := flag.Int("events", 500_000, "how many there are, at 10,000 a second")
	flag.Parse()
	if err := nexmark.Generate(*dir, nexmark.Setting{Seed: 1, Events: *events, PerSecond: 10_000, PerFile: 100_000}); err != nil {
		log.Fatal(err)
	}
}
