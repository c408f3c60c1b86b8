// Command typed-pipeline watches freezers' temperatures, and writes an alarm when
// one is too warm three times in a row.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

// A Reading is a row of the input, and a line of the output.
type Reading struct {
	At      time.Time `csv:"at" json:"at"`
	Sensor  string    `csv:"sensor" json:"sensor"`
	Celsius float64   `csv:"celsius" json:"celsius"`
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: typed-pipeline INPUT OUTPUT")
	}
	if err := watch(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

// watch runs until ctx ends or a signal comes, and then commits what it has read.
func watch(ctx context.Context, input, output string) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	store, err := checkpoint.Open(filepath.Join(output, "state"))
	if err != nil {
		return err
	}
	defer store.Close()

	p := flow.New(flow.Options{Store: store})
	readings := fs.Watch(p, codec.CSV[Reading](), input)
	alarms := Streak(readings, 3,
		func(r Reading) string { return r.Sensor },
		func(r Reading) bool { return r.Celsius > -15 },
		operators.Named("too warm"))
	fs.Write(alarms, codec.JSON[Reading](), filepath.Join(output, "alarms"))
	fs.Write(p.Rejects(), codec.Rejects(), filepath.Join(output, "rejects"))
	return p.Run(ctx)
}
