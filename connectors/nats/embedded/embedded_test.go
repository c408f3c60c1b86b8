package embedded_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/connectors/nats/embedded"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/natstest"
)

func start(t *testing.T, options embedded.Options) *embedded.Server {
	t.Helper()
	server, err := embedded.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

func TestRefusals(t *testing.T) {
	first := embedded.Options{Address: "127.0.0.1:0", Dir: t.TempDir()}
	taken := strings.TrimPrefix(start(t, first).URL(), "nats://")
	for _, c := range []struct {
		options embedded.Options
		want    string
	}{
		{embedded.Options{Address: ":0"}, "other machines"},
		{embedded.Options{Address: "0.0.0.0:0"}, "other machines"},
		{embedded.Options{Address: "[::]:0"}, "other machines"},
		{embedded.Options{Address: "0.0.0.0:0", User: "ann"}, "both User and Password"},
		{embedded.Options{Address: "4222"}, "HOST:PORT"},
		{embedded.Options{Address: taken}, "choose another address"},
		{first, "another process"},
	} {
		c.options.Dir = cmp.Or(c.options.Dir, t.TempDir())
		if _, err := embedded.Start(c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gives %v, want %q", c.options.Address, err, c.want)
		}
	}
}

func TestTokenIsRequired(t *testing.T) {
	url := start(t, embedded.Options{Address: "127.0.0.1:0", Dir: t.TempDir(), Token: "hush"}).URL()
	if conn, err := natsgo.Connect(url); err == nil {
		conn.Close()
		t.Error("a client without the token got in")
	}
	natstest.Connect(t, url, natsgo.Token("hush"))
}

// A full server keeps what it has, also through a restart, and takes the rest
// once its reader has made room.
func TestFullServerHoldsThePublisherBack(t *testing.T) {
	options := embedded.Options{Address: natstest.FreeAddress(t), Dir: t.TempDir(), MaxBytes: 1 << 20}
	server := start(t, options)
	url := server.URL()
	lines := make([]string, 1500)
	for i := range lines {
		lines[i] = fmt.Sprintf("%01000d", i)
	}
	core, logs := observer.New(zap.WarnLevel)
	p := flow.New(flow.Options{Log: zap.New(core)})
	nats.Publish(flowtest.Rounds[string]{Items: [][]string{lines}}.Read(p), codec.Lines(), url+"/out")
	done := make(chan error, 1)
	go func() { done <- p.Run(t.Context()) }()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(fmt.Sprint(logs.All()), "embedded.Options.MaxBytes"); time.Sleep(10 * time.Millisecond) {
		if len(done) > 0 || time.Now().After(deadline) {
			t.Fatalf("the publisher was not held back: %v", logs.All())
		}
	}
	server.Close()
	start(t, options)

	got := natstest.Bodies(t, url, "out")
	if len(got) < 500 || len(got) > 1048 {
		t.Fatalf("1 MiB holds %d messages of 1000 bytes", len(got))
	}
	stream, err := natstest.Connect(t, url).Stream(t.Context(), "OUT")
	if err == nil {
		err = stream.Purge(t.Context(), jetstream.WithPurgeSequence(uint64(len(got)+1)))
	}
	if err == nil {
		err = <-done
	}
	got = append(got, natstest.Bodies(t, url, "out")...)
	if err != nil || !slices.Equal(got, lines) {
		t.Errorf("got %d of %d lines, and the error %v", len(got), len(lines), err)
	}
}
