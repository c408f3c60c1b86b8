package localfs

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestManyInputsShareInstances(t *testing.T) {
	const inputs = 4 * len(pool.instances)
	common := t.TempDir()
	type input struct {
		own  string
		seen sync.Map // the paths of its events
		stop func()
	}
	all := make([]input, inputs)
	for i := range all {
		in, local := &all[i], &FS{CountOpens: i%2 == 0}
		in.own = filepath.Join(common, strconv.Itoa(i))
		expect.NoError(t, os.Mkdir(in.own, 0o777))
		expect.NoError(t, local.Follow(common))
		expect.NoError(t, local.Follow(in.own))
		ctx, cancel := context.WithCancel(t.Context())
		var notifier sync.WaitGroup
		notifier.Go(func() { _ = local.Notify(ctx, func(path string) { in.seen.Store(path, true) }) })
		in.stop = func() { cancel(); notifier.Wait() }
		defer in.stop()
		eventually(t, "its first event", func() bool {
			expect.NoError(t, os.WriteFile(in.own+"/first", nil, 0o666))
			_, seen := in.seen.Load(in.own + "/first")
			return seen
		})
	}
	// Those that leave take no watch away from the others.
	for i := range inputs / 2 {
		all[i].stop()
	}
	expect.NoError(t, os.WriteFile(common+"/second", nil, 0o666))
	for i := inputs / 2; i < inputs; i++ {
		eventually(t, "the event in the common folder", func() bool {
			_, seen := all[i].seen.Load(common + "/second")
			return seen
		})
		if _, seen := all[i].seen.Load(all[inputs-1].own + "/first"); seen != (i == inputs-1) {
			t.Errorf("input %d has the event of the last input: %v", i, seen)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}
