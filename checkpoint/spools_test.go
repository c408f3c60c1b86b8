package checkpoint_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/codec"
	"github.com/streamer/streamer/connectors/nats"
	"github.com/streamer/streamer/connectors/s3"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/disktest"
	"github.com/streamer/streamer/internal/testutil/natstest"
	"github.com/streamer/streamer/internal/testutil/s3test"
)

// A faultyStore has its blobs on a disk that fails. A save counts as two of that
// disk's steps, so that it may fail before or after it is made.
type faultyStore struct {
	checkpoint.Store
	disk *disktest.FS
	dir  string
}

func (s faultyStore) Blobs() checkpoint.Blobs { return checkpoint.BlobsOn(s.disk, s.dir) }

func (s faultyStore) Save(ctx context.Context, delta checkpoint.Delta) error {
	if err := s.disk.Step(func() error { return s.Store.Save(ctx, delta) }); err != nil {
		return err
	}
	return s.disk.Step(func() error { return nil })
}

type remoteOutput struct {
	empty func()
	write func(flow.Stream[string])
	read  func() []string
}

// spooledRounds has records that are too large to be saved inside a checkpoint, and so go to blobs.
var spooledRounds = func() [][]string {
	large := func(n int) string { return fmt.Sprintf("%-70000d", n) }
	return [][]string{{"first"}, {large(1), large(2)}, {"last"}}
}()

type spoolTrial struct {
	output   remoteOutput
	fault    error
	loss     disktest.Loss
	skipSync string
}

// everyStep has each step fail in turn, and compares the output after a recovery.
func (c spoolTrial) everyStep(t *testing.T) (syncs []string, err error) {
	for step, failed := 1, true; failed; step++ {
		state, blobs := t.TempDir(), t.TempDir()
		fsys := disktest.New(blobs)
		c.output.empty()
		run := func() error {
			store, err := checkpoint.Open(state)
			if err != nil {
				return err
			}
			p := flow.New(flow.Options{Store: faultyStore{store, fsys, blobs}})
			c.output.write(flowtest.Rounds[string]{Items: spooledRounds}.Read(p))
			return cmp.Or(p.Run(t.Context()), store.Close())
		}
		fsys.SkipSync = c.skipSync
		fsys.FailAt(step, c.fault)
		if err := run(); err != nil && !errors.Is(err, c.fault) {
			return nil, fmt.Errorf("step %d failed with another error: %w", step, err)
		}
		failed, syncs = fsys.Failed(), fsys.Syncs()
		if err := cmp.Or(fsys.Reboot(c.loss), run()); err != nil {
			return nil, fmt.Errorf("recovering from step %d: %w", step, err)
		}
		if got := c.output.read(); !slices.Equal(got, slices.Concat(spooledRounds...)) {
			return nil, fmt.Errorf("after a failure at step %d the output is %.6q", step, got)
		}
	}
	return syncs, nil
}

func testSpools(t *testing.T, output remoteOutput) {
	var syncs []string
	for _, c := range []spoolTrial{
		{output: output, fault: syscall.ENOSPC, loss: disktest.Nothing},
		{output: output, fault: disktest.ErrCrash, loss: disktest.Everything},
	} {
		var err error
		syncs, err = c.everyStep(t)
		if err != nil {
			t.Fatalf("%v, losing %s: %v", c.fault, c.loss, err)
		}
	}
	if len(syncs) < 2 {
		t.Fatalf("only these syncs were made: %q", syncs)
	}
	for _, skip := range syncs {
		if _, err := (spoolTrial{output, disktest.ErrCrash, disktest.Everything, skip}).everyStep(t); err == nil {
			t.Errorf("nothing is lost without the sync of %s", skip)
		}
	}
}

func TestS3SpoolsSurvivePowerCutsAndNeedEverySync(t *testing.T) {
	server := s3test.Fake(t)
	server.Setenv()
	client, prefix := s3.NewClient(s3.Config{}), server.Bucket()+"/out/"
	testSpools(t, remoteOutput{
		empty: func() {
			for _, key := range server.Keys(prefix) {
				server.Delete(prefix + key)
			}
		},
		write: func(s flow.Stream[string]) {
			s3.To(s, codec.Lines(), client, s3.Output{Path: prefix, RollInterval: time.Hour})
		},
		read: func() []string { return server.Lines(prefix) },
	})
}

func TestNATSSpoolsSurvivePowerCutsAndNeedEverySync(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL
	stream := natstest.CreateStream(t, url, jetstream.StreamConfig{Name: "OUT", Subjects: []string{"out"}, AllowAtomicPublish: true})
	testSpools(t, remoteOutput{
		empty: func() {
			if err := stream.Purge(t.Context()); err != nil {
				t.Fatal(err)
			}
		},
		write: func(s flow.Stream[string]) { nats.To(s, codec.Lines(), nats.Output{URL: url + "/out"}) },
		read:  func() []string { return natstest.Bodies(t, url, "out") },
	})
}
