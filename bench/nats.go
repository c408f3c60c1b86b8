package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// startNATS runs a JetStream server with its default settings in this process.
func (b *bench) startNATS() (*server.Server, error) {
	dir := filepath.Join(b.dir, "nats")
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: dir, NoLog: true, NoSigs: true})
	if err != nil {
		return nil, err
	}
	s.Start()
	if !s.ReadyForConnections(timeout) {
		return nil, errors.New("the NATS server did not start")
	}
	return s, nil
}

// publishing compares the rate of `replay --state` into JetStream with that of a loop that
// does nothing but publish.
func (b *bench) publishing() (string, error) {
	const count = 500_000
	payload, input := strings.Repeat("x", 150), filepath.Join(b.dir, "messages.log")
	if err := os.WriteFile(input, []byte(strings.Repeat(payload+"\n", count)), 0o644); err != nil {
		return "", err
	}
	state := filepath.Join(b.dir, "nats", "state")
	replay := func(url string, _ jetstream.JetStream) error {
		_, err := output(exec.Command(b.binary, "replay", input, "--state", state, "-o", url+"/lines"))
		return err
	}
	bare := func(_ string, js jetstream.JetStream) error {
		for i := range count {
			if _, err := js.PublishAsync("lines", []byte(payload), jetstream.WithMsgID("id-"+strconv.Itoa(i)), jetstream.WithStallWait(timeout)); err != nil {
				return err
			}
		}
		<-js.PublishAsyncComplete()
		return nil
	}
	var atomic, plain, loop timing
	for range b.runs + 1 {
		err := errors.Join(b.timePublisher(&atomic, true, count, replay), b.timePublisher(&plain, false, count, replay), b.timePublisher(&loop, false, count, bare))
		if err != nil {
			return "", err
		}
	}
	rate := func(t timing) float64 { return count / t.median() }
	return fmt.Sprintf("%.2f× with atomic batches (%.0f a second), %.2f× without (%.0f); the loop: %.0f",
		rate(atomic)/rate(loop), rate(atomic), rate(plain)/rate(loop), rate(plain), rate(loop)), nil
}

// timePublisher times one run of publish on a new server, and checks that count messages arrived.
func (b *bench) timePublisher(into *timing, atomic bool, count uint64, publish func(url string, js jetstream.JetStream) error) error {
	s, err := b.startNATS()
	if err != nil {
		return err
	}
	defer s.WaitForShutdown()
	defer s.Shutdown()
	connection, err := nats.Connect(s.ClientURL())
	if err != nil {
		return err
	}
	defer connection.Close()
	ctx := context.Background()
	js, _ := jetstream.New(connection) // fails only on options
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "lines", Subjects: []string{"lines"}, AllowAtomicPublish: atomic})
	if err != nil {
		return err
	}
	quiesce()
	began := time.Now()
	if err := publish(s.ClientURL(), js); err != nil {
		return err
	}
	into.Seconds = append(into.Seconds, time.Since(began).Seconds())
	info, err := stream.Info(ctx)
	if err == nil && info.State.Msgs != count {
		err = fmt.Errorf("the stream has %d messages, not %d", info.State.Msgs, count)
	}
	return err
}
