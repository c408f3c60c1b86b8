package nats

import (
	"context"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/nats/natsclient"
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

// A GapPolicy says what to do when a stream has removed or lost messages that a
// pipeline needs in order to go on exactly once.
type GapPolicy uint8

const (
	// Stop ends the run with an error that names the range.
	Stop GapPolicy = iota
	// Resend sends again the messages that may not have been stored, and so may repeat some.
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
	// Name ties the output to its saved state, and names it in logs. Without one it
	// is known by its subject and servers.
	Name string
	// Pack puts up to this many consecutive records with one subject into a
	// message, each with a line end. The default is a bare record per message.
	Pack int
	// AtLeastOnce sends again whatever was not acknowledged, without searching the stream.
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
	address, subject, err := output.parse()
	stage := items.Pipeline().StageFor(flow.Identity{Kind: "nats-out:" + address.Path, Name: output.Name, Locations: locations(address, output.Connection)})
	all := flow.Shared[outputFilters](items.Pipeline())
	all.filters = append(all.filters, subject.Filter())
	if err != nil {
		stage.OnOpen(func(context.Context) error { return err })
	}
	publisher := &publisher{options: output, address: address, filter: subject.Filter(), stage: stage, allOutputs: all}
	if rejects, ok := any(&items).(*flow.Stream[flow.Reject]); ok {
		*rejects = fitRejects(*rejects, &publisher.maxMessage)
	}
	chunks := encoder.Encode(items, flow.Target{Name: stage.ID(), Shape: flow.Messages, Keys: subject.Fields})
	pages := flow.Apply(chunks, func() flow.Step[flow.Chunk, page] {
		return (&pager{subject: subject, pack: output.Pack, maxMessage: &publisher.maxMessage}).step
	})
	flow.To(pages, stage, &sink{stage: stage, publisher: publisher})
}

// outputFilters holds the filter of each NATS output of a pipeline.
type outputFilters struct{ filters []string }

// Validate reports the mistakes that can be found without a server.
func (o Output) Validate() error {
	_, _, err := o.parse()
	return err
}

func (o Output) parse() (address natsclient.Address, subject natsclient.Template, err error) {
	address, err = natsclient.ParseAddress(o.URL)
	if err != nil {
		return address, subject, err
	}
	subject, err = natsclient.ParseTemplate(address.Path)
	if err == nil && o.Pack < 0 {
		err = option.Error("--pack must be a number of records")
	}
	return address, subject, address.Wrap(err)
}
