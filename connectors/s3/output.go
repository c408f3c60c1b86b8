package s3

import (
	"cmp"
	"context"
	"fmt"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesink/spool"
)

// Output describes where and how To writes. It is the same type as fs.Output.
type Output = filesink.Options

// Write is To with the default client and options.
func Write[T any](in flow.Stream[T], encoder flow.Encoder[T], url string) {
	To(in, encoder, NewClient(Config{}), Output{Path: url})
}

// To ends a stream in parts below a prefix, or in one object if the URL ends in
// an extension.
//
// An atomic pipeline shows its parts at its end, and then writes _SUCCESS, which
// lists them. Any other needs a prefix, to which it adds parts that hold each
// record exactly once.
func To[T any](in flow.Stream[T], encoder flow.Encoder[T], client *Client, output Output) {
	stage := in.Pipeline().Stage(outputID(output))
	output.RollInterval = cmp.Or(output.RollInterval, filesink.SlowRollInterval)
	filesink.To(in, stage, encoder, filesink.Output[staged]{
		Options: output, Single: isSingle(output), UniqueNames: true,
		Destination: &choice{client: client, stage: stage, options: output},
	})
}

func outputID(output Output) string {
	at, err := locate(output.Path)
	if err != nil {
		return "output to S3"
	}
	return "output " + at.String()
}

func isSingle(output Output) bool {
	at, _ := locate(output.Path) // Open reports a malformed URL
	return filesink.NamesFile(at.key)
}

// choice waits for Open, when it is known how the pipeline runs.
type choice struct {
	filesink.Destination[staged]
	client  *Client
	stage   *flow.Stage
	options Output
}

func (c *choice) Open(ctx context.Context, past filesink.Past) error {
	s, at, err := c.client.at(c.options.Path)
	if err != nil {
		return err
	}
	pipeline := c.stage.Pipeline()
	patient := &patience{log: c.stage.Log(), stats: &c.stage.Stats}
	if !pipeline.Endless() {
		patient.limit = cmp.Or(c.client.config.GiveUp, defaultGiveUp)
	}
	c.Destination = newDestination(&drafts{
		session: s.with(patient), log: patient.log, options: c.options, root: at, owner: pipeline.Store().Owner(),
		atomic: pipeline.Atomic(), durable: pipeline.Durable(), spool: spool.New(pipeline.Store(), c.stage.ID()),
	}, c.stage.ID())
	return c.Destination.Open(ctx, past)
}

func newDestination(d *drafts, stageID string) filesink.Destination[staged] {
	d.slots = make(chan struct{}, parallelUploads)
	d.open, d.uploads = map[*draft]bool{}, map[string]string{}
	if isSingle(d.options) {
		return &singleOutput{drafts: d}
	}
	if d.root = d.root.folder(); d.atomic {
		return &wholeOutput{drafts: d}
	}
	return &rollingOutput{drafts: d, claim: newClaim(d, stageID)}
}

// CheckOutput returns the error with which a run would refuse an output. It
// writes nothing, so it cannot tell whether writing is permitted.
func (c *Client) CheckOutput(ctx context.Context, output Output, run fs.RunKind) error {
	if err := c.checkOutput(ctx, output, run); err != nil {
		return fmt.Errorf("%s: %w", outputID(output), err)
	}
	return nil
}

func (c *Client) checkOutput(ctx context.Context, output Output, run fs.RunKind) error {
	if err := output.Validate(isSingle(output), run == fs.AtomicRun); err != nil {
		return err
	}
	s, at, err := c.at(output.Path)
	if err != nil {
		return err
	}
	if run == fs.LaterRun {
		_, err := s.hasKeys(ctx, at.folder())
		return err
	}
	d := &drafts{session: s, options: output, root: at, owner: checkpoint.NewOwner(), atomic: run == fs.AtomicRun}
	return newDestination(d, outputID(output)).Open(ctx, filesink.Past{})
}
