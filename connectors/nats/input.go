package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/flow"
)

// An Input is a subject to read from the stream that stores it. The checkpoint
// holds the stream sequence, so the server keeps nothing for the pipeline.
type Input struct {
	// URL is nats://HOST:PORT/SUBJECT. The subject may have wildcards.
	URL        string
	Connection Connection
	// Watch goes on waiting for messages. Otherwise reading stops where the
	// stream ended when it began.
	Watch bool
	// StartAtEnd makes a first run skip the messages that are already there.
	StartAtEnd bool
	// Since and Until, unless zero, choose the messages stored in [Since, Until).
	Since, Until time.Time
	// OnGap applies when the stream is no longer the one that the checkpoint
	// counts in. Skip reads the present one from its start.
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
	at, err := input.parse()
	if codec, ok := decoder.(interface{ Validate() error }); ok {
		err = cmp.Or(err, codec.Validate())
	}
	stage := p.Stage("nats-in:" + at.path)
	if err != nil {
		stage.OnOpen(func(context.Context) error { return err })
	}
	messages := flow.From(stage, &source{Input: input, at: at, stage: stage})
	return flow.Apply(messages, func() flow.Step[received, T] {
		return (&messageDecoder[T]{decoder: decoder, scanner: decoder.NewScanner(), stats: &stage.Stats}).step
	})
}

// Validate finds the mistakes that need no server to tell.
func (in Input) Validate() error {
	_, err := in.parse()
	return err
}

// Subject returns the subject that the URL names.
func (in Input) Subject() (string, error) {
	at, err := in.parse()
	return at.path, err
}

// Check reaches the server and says what would be read. It changes nothing.
func (in Input) Check(ctx context.Context) (plan string, err error) {
	at, err := in.parse()
	if err != nil {
		return "", err
	}
	return in.Connection.survey(ctx, at, func(ctx context.Context, l *link) (string, error) {
		switch s, err := findReadable(ctx, l, at.path); {
		case err == nil:
			return fmt.Sprintf("stream %s, which holds %d messages", s.Config.Name, s.State.Msgs), nil
		case in.Watch && errors.Is(err, errNoStream):
			return "would wait for a stream that stores it", nil
		default:
			return "", err
		}
	})
}

func (in Input) parse() (address, error) {
	at, err := parseAddress(in.URL)
	if err != nil {
		return at, err
	}
	return at, at.about(checkFilter(at.path))
}

var errNoStream = errors.New("no stream stores this subject: check its spelling, or first run the pipeline that publishes to it")

func findReadable(ctx context.Context, l *link, filter string) (*stream, error) {
	s, err := l.findStream(ctx, filter)
	switch {
	case err != nil:
		return nil, err
	case s == nil:
		return nil, errNoStream
	case !s.keepsRead():
		return nil, fmt.Errorf("stream %s removes messages once they are read, so they could not be read again after a crash: use a stream with limits retention", s.Config.Name)
	case s.stores(filter):
		return s, nil
	}
	names := l.js.StreamNames(ctx, jetstream.WithStreamListSubject(filter))
	var all []string
	for name := range names.Name() {
		all = append(all, name)
	}
	if len(all) > 1 {
		return nil, fmt.Errorf("the subject is spread over the streams %s: name an input for each", strings.Join(all, ", "))
	}
	return s, names.Err()
}
