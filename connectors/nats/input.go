package nats

import (
	"cmp"
	"context"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// An Input is a subject to read from the stream that stores it. The checkpoint
// holds the stream sequence, so the server keeps nothing for the pipeline.
type Input struct {
	// URL is nats://HOST:PORT/SUBJECT. The subject may have wildcards.
	URL        string
	Connection Connection
	// Name ties the input to its saved state, and names it in logs. Without one it
	// is known by its subject and servers.
	Name string
	// Watch goes on waiting for messages. Otherwise reading stops where the
	// stream ended when it began.
	Watch bool
	// StartAtEnd makes a first run skip the messages that are already there.
	StartAtEnd bool
	// Since and Until, unless zero, choose the messages stored in [Since, Until).
	Since, Until time.Time
	// By default a stream that was replaced ends the run, and messages that the stream
	// removed before they were read become a reject. With OnGap set to Skip, a new stream
	// is read from its start, and removed messages are only logged and counted.
	OnGap GapPolicy
}

// Subscribe starts an endless stream of the records under the subject that url
// names: first the stored ones, then each as it arrives.
//
// Every message is decoded on its own, as a small file that may hold any number
// of records. Its path is the URL followed by # and its stream sequence.
func Subscribe[T any](p *flow.Pipeline, decoder flow.Decoder[T], url string) flow.Stream[T] {
	return From(p, decoder, Input{URL: url, Watch: true})
}

// From is Subscribe with options. A mistake in them is reported by the pipeline's Run.
func From[T any](p *flow.Pipeline, decoder flow.Decoder[T], input Input) flow.Stream[T] {
	address, err := input.parse()
	err = cmp.Or(err, decoder.Validate())
	stage := p.StageFor(flow.Identity{Kind: "nats-in:" + address.Path, Name: input.Name, Locations: locations(address, input.Connection)})
	if err != nil {
		stage.OnOpen(func(context.Context) error { return err })
	}
	messages := flow.From(stage, &source{input: input, address: address, stage: stage})
	return flow.Apply(messages, func() flow.Step[inputMessage, T] {
		return (&messageDecoder[T]{decoder: decoder, scanner: decoder.NewScanner(), stats: &stage.Stats}).step
	})
}

// Validate reports the mistakes that can be found without a server.
func (in Input) Validate() error {
	_, err := in.parse()
	return err
}

// Subject returns the subject that the URL names.
func (in Input) Subject() (string, error) {
	address, err := in.parse()
	return address.Path, err
}

func (in Input) parse() (natsclient.Address, error) {
	address, err := natsclient.ParseAddress(in.URL)
	if err != nil {
		return address, err
	}
	return address, address.Wrap(natsclient.CheckFilter(address.Path))
}
