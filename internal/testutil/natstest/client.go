package natstest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/internal/testutil/expect"
)

// Connect returns an ordinary client, which reconnects after restarts and closes with the test.
func Connect(t testing.TB, url string, options ...nats.Option) jetstream.JetStream {
	t.Helper()
	options = append(options, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond), nats.Timeout(timeout),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	conn, err := nats.Connect(url, options...)
	expect.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	expect.NoError(t, err)
	return js
}

// CreateStream creates a stream.
func CreateStream(t testing.TB, url string, config jetstream.StreamConfig) (stream jetstream.Stream) {
	t.Helper()
	js := Connect(t, url)
	eventually(t, func(ctx context.Context) (err error) {
		stream, err = js.CreateStream(ctx, config)
		return err
	})
	return stream
}

// Messages returns all that is stored under a subject, which may have wildcards,
// as an ordinary consumer reads it. Without a stream there are none.
func Messages(t testing.TB, url, subject string) (messages []jetstream.Msg) {
	t.Helper()
	js := Connect(t, url)
	defer js.Conn().Close()
	eventually(t, func(ctx context.Context) error {
		messages = nil
		stream, count, err := stored(ctx, js, subject)
		if count == 0 {
			return err
		}
		consumer, err := stream.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{FilterSubjects: []string{subject}})
		if err != nil {
			return err
		}
		iterator, err := consumer.Messages()
		if err != nil {
			return err
		}
		defer iterator.Stop()
		for range count {
			message, err := iterator.Next(jetstream.NextMaxWait(5 * time.Second))
			if err != nil {
				return err
			}
			messages = append(messages, message)
		}
		return nil
	})
	return messages
}

// Bodies is Messages with only their data.
func Bodies(t testing.TB, url, subject string) (bodies []string) {
	t.Helper()
	for _, message := range Messages(t, url, subject) {
		bodies = append(bodies, string(message.Data()))
	}
	return bodies
}

// Await waits until at least count messages are stored under a subject.
func Await(t testing.TB, url, subject string, count int) {
	t.Helper()
	js := Connect(t, url)
	defer js.Conn().Close()
	eventually(t, func(ctx context.Context) error {
		_, have, err := stored(ctx, js, subject)
		if err == nil && have < count {
			return fmt.Errorf("%s has %d messages, want %d", subject, have, count)
		}
		return err
	})
}

// stored returns the stream that takes a subject, and the number of its messages under that subject.
func stored(ctx context.Context, js jetstream.JetStream, subject string) (stream jetstream.Stream, count int, err error) {
	name, err := js.StreamNameBySubject(ctx, subject)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	stream, err = js.Stream(ctx, name)
	if err != nil {
		return nil, 0, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(subject))
	if err != nil {
		return nil, 0, err
	}
	if info.Config.Replicas > 1 && info.Cluster.Leader == "" {
		return nil, 0, fmt.Errorf("stream %s has no leader", name)
	}
	for _, n := range info.State.Subjects {
		count += int(n)
	}
	return stream, count, nil
}

// eventually repeats try until it succeeds.
func eventually(t testing.TB, try func(context.Context) error) {
	t.Helper()
	for deadline := time.Now().Add(timeout); ; time.Sleep(5 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		err := try(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
