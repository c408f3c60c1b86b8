package checkpoint_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/state/spill"
	"github.com/streamer/streamer/internal/testutil/disktest"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// appendRounds appends each round's letter to the values of a table, and at the end checks them all.
// Each round makes a run that is a blob, and there are enough for a merge.
func appendRounds(p *flow.Pipeline) {
	const letters, keys, padding = "abcdefghij", 40, 1000
	table := spill.NewTable(p.Stage("step"), "keys")
	var rounds [][]string
	var want string
	for letter := range strings.SplitSeq(letters, "") {
		rounds, want = append(rounds, []string{letter}), want+strings.Repeat(letter, padding)
	}
	step := func(_ context.Context, in, _ *flow.Batch[string]) error {
		for _, letter := range in.Items {
			for key := range byte(keys) {
				table.Append(0, []byte{key}, []byte(strings.Repeat(letter, padding)))
			}
		}
		if in.Barrier == nil {
			return nil
		}
		for key := byte(0); key < keys && in.Barrier.Drained; key++ {
			if err := table.Flush(); err != nil {
				return err
			}
			if got, _, err := table.Get(0, []byte{key}); string(got) != want {
				return cmp.Or(err, fmt.Errorf("key %d has %d bytes, which are not the %d that were appended", key, len(got), len(want)))
			}
		}
		return table.Checkpoint(in.Barrier)
	}
	new(flowtest.Recorder[string]).Record(flow.Serial(flowtest.Rounds[string]{Items: rounds}.Read(p), step))
}

func TestSpilledStateSurvivesAPowerCutOrAFullDiskAtAnyStep(t *testing.T) {
	for fault, loss := range map[error]disktest.Loss{disktest.ErrCrash: disktest.Everything, syscall.ENOSPC: disktest.Nothing} {
		t.Run(string(loss), func(t *testing.T) {
			t.Parallel()
			step := 1
			for failed := true; failed; step++ {
				state, blobs := t.TempDir(), t.TempDir()
				fsys := disktest.New(blobs)
				run := func() error {
					store, err := checkpoint.Open(state)
					expect.NoError(t, err)
					p := flow.New(flow.Options{Store: faultyStore{store, fsys, blobs}})
					appendRounds(p)
					return cmp.Or(p.Run(t.Context()), store.Close())
				}
				fsys.FailAt(step, fault)
				if err := run(); err != nil && !errors.Is(err, fault) {
					t.Fatalf("step %d failed with another error: %v", step, err)
				}
				failed = fsys.Failed()
				if err := cmp.Or(fsys.Reboot(loss), run()); err != nil {
					t.Fatalf("recovering from step %d: %v", step, err)
				}
			}
			expect.Equal(t, step > 40, true)
		})
	}
}
