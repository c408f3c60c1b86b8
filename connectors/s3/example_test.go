package s3_test

import (
	"context"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

// This copies the errors in a prefix's logs to another prefix, each exactly once,
// until it is interrupted.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store, err := checkpoint.Open("state")
	if err != nil {
		log.Print(err)
		return
	}
	defer store.Close()

	p := flow.New(flow.Options{Store: store})
	lines := s3.Watch(p, codec.Lines(), "s3://logs/app/")
	errors := operators.Filter(lines, func(line string) bool { return strings.Contains(line, "ERROR") })
	s3.Write(errors, codec.Lines(), "s3://logs/errors/")
	if err := p.Run(ctx); err != nil {
		log.Print(err)
	}
}
