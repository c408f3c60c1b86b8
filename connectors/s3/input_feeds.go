package s3

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	natsgo "github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/flow"
)

// A feed is a source of notifications.
type feed interface {
	check(ctx context.Context, s *session) error
	// follow runs until ctx ends. It calls missed when messages may have been
	// lost, and take with each message, which reports whether it was understood.
	follow(ctx context.Context, s *session, missed func(), take func(message []byte) bool) error
}

func newFeed(c Config) (feed, error) {
	if kind, _, _ := strings.Cut(c.Notify, "://"); kind == "nats" || kind == "tls" {
		subject, err := nats.Input{URL: c.Notify}.Subject()
		return subjectFeed{c, subject}, err
	}
	if queue, err := parseServer(c.Notify); err == nil && len(queue.Path) > 1 {
		return queueFeed{c, queue}, nil
	}
	return nil, errors.New("must be the URL of an SQS queue, or nats://HOST:PORT/SUBJECT")
}

type subjectFeed struct {
	Config
	subject string
}

func (f subjectFeed) connect() (conn *natsgo.Conn, release func(), err error) {
	if f.NATS.Conn != nil {
		return f.NATS.Conn, func() {}, nil
	}
	conn, err = nats.Connect(f.Notify, f.NATS)
	return conn, conn.Close, err
}

func (f subjectFeed) check(context.Context, *session) error {
	_, release, err := f.connect()
	if err == nil {
		release()
	}
	return err
}

func (f subjectFeed) follow(ctx context.Context, _ *session, missed func(), take func([]byte) bool) error {
	conn, release, err := f.connect()
	if err != nil {
		f.Log.Warn("waiting for the notifications' server; new objects are found by listing meanwhile", zap.String("cause", err.Error()))
	}
	for ; err != nil; conn, release, err = f.connect() {
		if pause(ctx, lastPause) != nil {
			return nil
		}
	}
	defer release()
	reconnected := conn.StatusChanged(natsgo.CONNECTED)
	defer conn.RemoveStatusListener(reconnected)
	subscription, err := conn.Subscribe(f.subject, func(message *natsgo.Msg) { take(message.Data) })
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	for {
		_ = conn.Flush() // if it fails, a reconnection follows
		missed()
		select {
		case <-reconnected:
		case <-ctx.Done():
			return nil
		}
	}
}

type queueFeed struct {
	Config
	queue *url.URL
}

// api reaches the queue at the host, and in the region, that its URL names.
func (f queueFeed) api(s *session) *sqs.Client {
	return sqs.NewFromConfig(s.aws, func(o *sqs.Options) {
		o.BaseEndpoint = aws.String(f.queue.Scheme + "://" + f.queue.Host)
		if labels := strings.Split(f.queue.Host, "."); len(labels) > 3 && labels[0] == "sqs" && labels[2] == "amazonaws" {
			o.Region = labels[1]
		}
	})
}

func (f queueFeed) check(ctx context.Context, s *session) error {
	_, err := call(ctx, s, f.api(s).GetQueueAttributes, &sqs.GetQueueAttributesInput{QueueUrl: &f.Notify})
	return err
}

func (f queueFeed) follow(ctx context.Context, s *session, _ func(), take func([]byte) bool) error {
	api, patient := f.api(s), s.with(&patience{log: f.Log.With(zap.String("queue", f.Notify)), stats: new(flow.StageStats)})
	// A long poll must end before the connection counts as stalled.
	wait := int32(max(1, min(20, cmp.Or(f.Timeout, defaultTimeout).Seconds()*2/3)))
	for ctx.Err() == nil {
		err := patient.try(ctx, func() error {
			received, err := api.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: &f.Notify, MaxNumberOfMessages: 10, WaitTimeSeconds: wait})
			if err != nil {
				return err
			}
			var taken []types.DeleteMessageBatchRequestEntry
			for i, message := range received.Messages {
				if take([]byte(aws.ToString(message.Body))) {
					taken = append(taken, types.DeleteMessageBatchRequestEntry{Id: aws.String(strconv.Itoa(i)), ReceiptHandle: message.ReceiptHandle})
				}
			}
			if len(taken) > 0 {
				_, err = api.DeleteMessageBatch(ctx, &sqs.DeleteMessageBatchInput{QueueUrl: &f.Notify, Entries: taken})
			}
			return err
		})
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}
