package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/connectors/nats/embedded"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

func Example() {
	dir, _ := os.MkdirTemp("", "example-")
	defer os.RemoveAll(dir)
	server, err := embedded.Start(embedded.Options{Address: "127.0.0.1:0", Dir: dir})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer server.Close()

	ctx, subject := context.Background(), server.URL()+"/greetings"
	p := flow.New(flow.Options{})
	nats.Publish(operators.FromSlice(p, []string{"hello", "world"}), codec.Lines(), subject)
	if err := errors.Join(p.Run(ctx), nats.Print(ctx, os.Stdout, nats.Input{URL: subject}, 0, nil)); err != nil {
		fmt.Println(err)
	}
	// Output:
	// hello
	// world
}
