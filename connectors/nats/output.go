package nats

import (
	"context"
	"errors"
	"fmt"

	"github.com/streamer/streamer/flow"
)

// The headers of a published message. If it packs records, they describe the first.
const (
	// HeaderFile is the record's input file, percent-encoded where it is not printable.
	HeaderFile = "Streamer-File"
	// HeaderLine is the line on which the record starts, from 1.
	HeaderLine = "Streamer-Line"
	// HeaderOffset counts the decoded bytes before the record.
	HeaderOffset = "Streamer-Offset"
	// HeaderRedo is "true" if the file was read again on request.
	HeaderRedo = "Streamer-Redo"
	// HeaderRecords counts the records of a packed message.
	HeaderRecords = "Streamer-Records"
)

// A GapPolicy says what to do when a stream no longer holds what would tell
// where to go on.
type GapPolicy uint8

const (
	// Stop ends the run with an error that names the range.
	Stop GapPolicy = iota
	// Resend sends the messages in doubt, and so may repeat some.
	Resend
	// Skip leaves them out, and so may lose some. It also goes on after a server
	// has lost messages that it had acknowledged.
	Skip
)

// An Output is a subject to publish to. It uses the stream that covers the
// subject as it is, and creates one if there is none.
type Output struct {
	// URL is nats://HOST:PORT/SUBJECT. A token written {field} is filled from each
	// record: percent-encoded where a token requires it, and _ if it is empty.
	URL        string
	Connection Connection
	// Pack puts up to this many consecutive records with one subject into a
	// message, each with a line end. The default is a bare record per message.
	Pack int
	// AtLeastOnce sends again whatever was not acknowledged, without looking.
	AtLeastOnce bool
	// OnGap applies when the stream has removed messages that may be the very
	// ones whose acknowledgement is missing.
	OnGap GapPolicy
	// Replicas is for a stream that has to be created. The default is 3 on a
	// cluster, else 1.
	Replicas int
}

// Publish ends a stream in the subject that url names, one message per record.
func Publish[T any](items flow.Stream[T], encoder flow.Encoder[T], url string) {
	To(items, encoder, Output{URL: url})
}

// To is Publish with options. A mistake in them is reported by the pipeline's Run.
//
// A record that is too large for a message is rejected. If items are themselves
// rejects, their records are cut to fit instead, and their causes say so.
func To[T any](items flow.Stream[T], encoder flow.Encoder[T], output Output) {
	to, err := output.parse()
	// The id leaves the servers out, so that they can move without losing the state.
	stage := items.Pipeline().Stage(outputPrefix + to.at.path)
	if err != nil {
		stage.OnOpen(func(context.Context) error { return err })
	}
	s := &sink{destination: to, stage: stage}
	if rejects, ok := any(&items).(*flow.Stream[flow.Reject]); ok {
		*rejects = fitRejects(*rejects, &s.maxSize)
	}
	chunks := encoder.Encode(items, flow.Target{Name: stage.ID(), Shape: flow.Messages, Keys: to.subject.fields})
	pages := flow.Apply(chunks, func() flow.Step[flow.Chunk, page] {
		return (&pager{subject: to.subject, pack: output.Pack, maxSize: &s.maxSize}).step
	})
	flow.To(pages, stage, s)
}

const outputPrefix = "nats-out:"

// Validate finds the mistakes that need no server to tell.
func (o Output) Validate() error {
	_, err := o.parse()
	return err
}

// Check reaches the server and says what publishing would do. It changes nothing.
func (o Output) Check(ctx context.Context) (plan string, err error) {
	to, err := o.parse()
	if err != nil {
		return "", err
	}
	return o.Connection.survey(ctx, to.at, func(ctx context.Context, l *link) (string, error) {
		switch s, err := to.find(ctx, l); {
		case s == nil:
			return "would create stream " + streamName(to.subject.filter()), err
		case s.Config.AllowAtomicPublish:
			return fmt.Sprintf("stream %s, in atomic batches", s.Config.Name), nil
		default:
			return fmt.Sprintf("stream %s, without atomic batches (to allow them: %s)", s.Config.Name, allowAtomic(s)), nil
		}
	})
}

func (o Output) parse() (to destination, err error) {
	to.Output = o
	if to.at, err = parseAddress(o.URL); err != nil {
		return to, err
	}
	if to.subject, err = parseTemplate(to.at.path); err == nil && o.Pack < 0 {
		err = errors.New("--pack must be a number of records")
	}
	return to, to.at.about(err)
}
