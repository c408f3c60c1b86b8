package cluster

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/filesource"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// An item is some files of one lane. A lane has one item at a time.
type item struct {
	Lane int
	// Number grows from each item to the next.
	Number uint64
	Files  []filesource.AssignedFile
	// Round is 0 unless event time matters.
	Round uint64
}

// A report says that an item is committed or, with Number 0, that a partition has drained.
type report struct {
	Lane   int
	Number uint64
	// Again says after what time each unfinished file should be assigned again.
	Again map[string]time.Duration
}

// openQueue creates the queue, unless it is there. It holds each item at most once.
func (c *cluster) openQueue(ctx context.Context) (jetstream.Consumer, error) {
	const name = "workers"
	consumer, err := c.js.Consumer(ctx, c.named("queue"), name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = natsclient.CreateReplicated(c.js, c.spec.NATS.Replicas, func(replicas int) (jetstream.Stream, error) {
			return c.js.CreateStream(ctx, jetstream.StreamConfig{
				Name: c.named("queue"), Description: "Work of a streamer cluster", Subjects: []string{c.subject("queue") + ".*"},
				Retention: jetstream.WorkQueuePolicy, Replicas: replicas,
				MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
			})
		})
		if err != nil {
			return nil, err
		}
	} else if !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return consumer, err
	}
	return c.js.CreateConsumer(ctx, c.named("queue"), jetstream.ConsumerConfig{Durable: name, AckWait: ackWait, MaxAckPending: -1})
}

func (c *cluster) subjectOf(it *item) string {
	subject := c.subject("queue") + "." + strconv.FormatUint(it.Number, 10)
	if input := inputOf(it.Lane); input > 0 {
		subject += "-" + strconv.Itoa(input)
	}
	return subject
}

// enqueue stops at the first failure. The leader later queues the missing items again.
func (c *cluster) enqueue(ctx context.Context, items []*item) error {
	for _, it := range items {
		if _, err := c.js.Publish(ctx, c.subjectOf(it), encode(it)); err != nil {
			return err
		}
	}
	return nil
}

// queued returns the subjects of the items that are in the queue.
func (c *cluster) queued(ctx context.Context) (map[string]uint64, error) {
	stream, err := c.js.Stream(ctx, c.named("queue"))
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(c.subject("queue")+".*"))
	if err != nil {
		return nil, err
	}
	return info.State.Subjects, nil
}
