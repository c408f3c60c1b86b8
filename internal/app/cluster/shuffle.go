package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/nats/natsclient"
)

// One stream carries all shuffles. Each partition has two kinds of subject in it:
//
//	data.PARTITION.LANE   pieces that a lane has sent, whether or not it has committed them
//	log.PARTITION         entries, by which a lane commits its pieces
//
// An entry is the intent of a lane's checkpoint, so it may be published more than once. The
// partition saves, with its own state, the last piece that it has taken from each lane.
//
// Where event time matters, the leader hands files out in rounds. A round is to a cluster what a
// scan is to one process: event time advances only between two.

// ended is the round that is complete when a replay's input has ended.
const ended = math.MaxUint64

// readers is the Producer of all that comes from files. The partitions of the shuffle before are
// producers too, each under its lane.
const readers = 0

// An entry is one checkpoint's output for one partition, or only a mark of progress. It is stored
// with gob, so its fields must keep their names.
type entry struct {
	Producer int
	// Lane, Epoch and Number identify the checkpoint.
	Lane          int
	Epoch, Number uint64
	// Round is the round that the producer has begun, and Completed the last of which it has sent all.
	Round, Completed uint64
	// Pieces has the sequences of each piece's messages. Inline is a last, small piece.
	Pieces [][]uint64
	Inline []byte
}

// A shuffleStream is the stream of the shuffles.
type shuffleStream struct {
	*natsclient.Stream
	prefix, wakePrefix string
	// messageSize is the most that a message may hold.
	messageSize int
}

// openShuffles creates the stream, unless it is there.
func (c *cluster) openShuffles(ctx context.Context) (*shuffleStream, error) {
	address, err := natsclient.ParseAddress(job.StateOf(c.spec))
	if err != nil {
		return nil, err
	}
	s := &shuffleStream{prefix: c.subject("shuffle"), wakePrefix: c.subject("wake")}
	dialer := natsclient.Dialer{Connection: natsclient.Connection{Conn: c.conn, Domain: c.spec.NATS.Domain}, Address: address, Log: c.log}
	_, err = dialer.Dial(ctx, func(ctx context.Context, client *natsclient.Client) (err error) {
		s.Stream, err = client.OpenStream(ctx, c.named("shuffle"))
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return cmp.Or(c.createShuffles(ctx), err) // which is temporary
		} else if err != nil {
			return err
		}
		const maxMessage, headers = 512 << 10, 256
		limit, err := s.MaxMessage()
		s.messageSize = int(min(limit, maxMessage)) - headers
		return err
	})
	return s, err
}

func (c *cluster) createShuffles(ctx context.Context) error {
	_, err := natsclient.CreateReplicated(c.js, c.spec.NATS.Replicas, func(replicas int) (jetstream.Stream, error) {
		return c.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: c.named("shuffle"), Description: "Records on their way to the partitions of a streamer cluster",
			Subjects: []string{c.subject("shuffle") + ".>"}, Replicas: replicas, Discard: jetstream.DiscardNew, AllowDirect: true,
		})
	})
	return err
}

func (s *shuffleStream) logOf(partition int) string { return fmt.Sprint(s.prefix, ".log.", partition) }

func (s *shuffleStream) dataOf(partition, lane int) string {
	return fmt.Sprint(s.prefix, ".data.", partition, ".", lane)
}

// wakeOf returns the subject on which a partition is told to look at its log.
func (s *shuffleStream) wakeOf(partition int) string { return fmt.Sprint(s.wakePrefix, ".", partition) }

// put stores a message, perhaps more than once, and waits while JetStream is away or full.
func (s *shuffleStream) put(ctx context.Context, subject string, data []byte) (seq uint64, err error) {
	err = s.Retry(ctx, func() error {
		reply, err := s.Request(ctx, &natsgo.Msg{Subject: subject, Data: data})
		seq = reply.Seq
		return err
	})
	return seq, err
}

// get returns nil if no message answers the query.
func (s *shuffleStream) get(ctx context.Context, query natsclient.Query) (message *natsclient.Message, err error) {
	err = s.Retry(ctx, func() (err error) {
		message, err = s.Get(ctx, query)
		return err
	})
	return message, err
}

func (s *shuffleStream) sync(ctx context.Context) error {
	return s.Retry(ctx, func() error { return s.Sync(ctx) })
}

// purge removes a subject's messages up to a sequence.
func (s *shuffleStream) purge(ctx context.Context, subject string, last uint64) error {
	return s.Retry(ctx, func() error {
		_, err := natsclient.Call(ctx, s.Client, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, s.API.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(last+1))
		})
		return err
	})
}

// append adds entries to the logs of their partitions, durably.
func (s *shuffleStream) append(ctx context.Context, entries map[int]entry) error {
	group, putting := errgroup.WithContext(ctx)
	group.SetLimit(lanesAtOnce)
	for partition, e := range entries {
		group.Go(func() error {
			_, err := s.put(putting, s.logOf(partition), encode(e))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := s.sync(ctx); err != nil {
		return err
	}
	for partition := range entries {
		_ = s.Conn.Publish(s.wakeOf(partition), nil) // it also looks by itself
	}
	return nil
}
