package storetest

import (
	"context"
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/filestore"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/operators"
)

// Read returns the lines of the files at a URL.
func Read(t *testing.T, store filestore.Store, url string) ([]string, error) {
	input := fs.Input{Paths: []string{url}, Stores: []filestore.Store{store}}
	return operators.Collect(t.Context(), fs.From(flow.New(flow.Options{}), codec.Lines(), input))
}

// Write writes lines to a URL.
func Write(t *testing.T, store filestore.WritableStore, url string, lines ...string) error {
	p := flow.New(flow.Options{})
	fs.To(operators.FromSlice(p, lines), codec.Lines(), fs.Output{Path: url, Store: store})
	return p.Run(t.Context())
}

// Watch watches an input until the test ends. The channel is closed if the pipeline fails.
func Watch(t *testing.T, input fs.Input) <-chan string {
	state, err := checkpoint.Open(t.TempDir())
	must(t, err)
	p, lines, ended := flow.New(flow.Options{Store: state}), make(chan string, 100), make(chan struct{})
	input.Watch = true
	operators.ToChan(fs.From(p, codec.Lines(), input), lines)
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer close(ended)
		if err := p.Run(ctx); ctx.Err() == nil {
			t.Errorf("the pipeline has ended: %v", err)
		}
	}()
	t.Cleanup(func() {
		stop()
		<-ended
		must(t, state.Close())
	})
	return lines
}
