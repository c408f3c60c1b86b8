package delta_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/connectors/delta"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/base/disk"
	"github.com/streamer/streamer/internal/filesink/localdir"
	"github.com/streamer/streamer/internal/testutil/disktest"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/internal/testutil/tabletest"
	"github.com/streamer/streamer/operators"
)

func TestTableIsAConformingSink(t *testing.T) {
	t.Parallel()
	type row struct {
		Text string `parquet:"text"`
	}
	expect.NoError(t, flowtest.TestSink(func() flowtest.Sink {
		dir := tempDir(t)
		return flowtest.Sink{
			Unordered: true,
			Write: func(in flow.Stream[string]) {
				delta.To(operators.Map(in, func(text string) row { return row{text} }), delta.Output[row]{Path: dir, RollInterval: -1})
			},
			Read: func() (texts []string, err error) {
				rows, err := tabletest.ReadDelta[row](nil, dir)
				for _, r := range rows {
					texts = append(texts, r.Text)
				}
				return texts, err
			},
		}
	}))
}

// The key 1 moves to another partition, and 2 is deleted and then gets an older change.
var crashRounds = [][]change{
	{{1, 1, "a", "c"}, {2, 2, "a", "c"}, {3, 3, "b", "c"}},
	{{1, 6, "b", "u"}, {2, 5, "a", "d"}},
	{{2, 4, "a", "u"}, {4, 7, "b", "c"}},
}

// A powerCut is a way to write a table, whose every step is made to fail in turn.
type powerCut struct {
	output
	atomic bool
	// before are rounds that are written undisturbed.
	before, rounds [][]change
}

// With an interval of an hour, the first checkpoint commits, and later ones leave parts open.
var powerCuts = map[string]powerCut{
	"append":       {output: output{RollInterval: -1}, rounds: crashRounds[:2]},
	"open parts":   {output: output{RollInterval: time.Hour, PartitionBy: []string{"shop"}}, rounds: crashRounds},
	"upserts":      {output: output{RollInterval: -1, Key: []string{"id"}, OrderBy: "lsn", DeleteWhen: isDelete}, rounds: crashRounds},
	"full changes": {output: output{RollInterval: time.Hour, RollSize: 1, Key: []string{"id"}, PartitionBy: []string{"shop"}}, rounds: crashRounds},
	"upkeep":       {output: output{RollInterval: -1}, before: numbered(0, 9), rounds: numbered(9, 1)},
	"atomic":       {output: output{PartitionBy: []string{"shop"}}, atomic: true, rounds: crashRounds},
	"replace":      {output: output{Replace: delta.ReplaceAll}, atomic: true, before: numbered(0, 2), rounds: crashRounds},
}

// A steppedState counts its saves among the steps of a file system. Either may fail after it is made.
type steppedState struct {
	checkpoint.Store
	fsys *disktest.FS
}

func (s steppedState) Save(ctx context.Context, changes checkpoint.Delta) error {
	return cmp.Or(s.fsys.Step(func() error { return s.Store.Save(ctx, changes) }), s.fsys.Step(func() error { return nil }))
}

func (c powerCut) run(dir string, fsys *disktest.FS, rounds [][]change) error {
	var options flow.Options
	if !c.atomic {
		state, err := checkpoint.Open(dir + "/state")
		if err != nil {
			return err
		}
		defer state.Close()
		options.Store, rounds = steppedState{state, fsys}, slices.Concat(c.before, rounds)
	}
	p := flow.New(options)
	delta.To(flowtest.Rounds[change]{Items: rounds}.Read(p), c.output)
	return p.Run(context.Background())
}

// try reports whether the run came as far as the step that fails.
func (c powerCut) try(dir string, step int, fault error, loss disktest.Loss) (failed bool, err error) {
	if err := cmp.Or(os.RemoveAll(dir), os.MkdirAll(dir+"/disk", 0o777)); err != nil {
		return false, err
	}
	fsys := disktest.New(dir + "/disk")
	if err := disk.MkdirAll(fsys, dir+"/disk/data", 0o777); err != nil {
		return false, err
	}
	c.Path, c.Store, c.KeepVersions = dir+"/disk/data/lake/table", localdir.New(fsys), -1
	old, want := slices.Concat(c.before...), slices.Concat(c.rounds...)
	if c.atomic {
		err = c.run(dir, fsys, c.before)
	} else {
		err, want = c.run(dir, fsys, nil), slices.Concat(old, want)
	}
	if err != nil {
		return false, err
	}
	want = applied(c.output, want)

	fsys.FailAt(step, fault)
	runErr := c.run(dir, fsys, c.rounds)
	failed = fsys.Failed()
	if runErr != nil && (!failed || !errors.Is(runErr, fault)) {
		return failed, fmt.Errorf("the run failed with another error: %w", runErr)
	}
	if err := fsys.Reboot(loss); err != nil {
		return failed, err
	}
	if runErr == nil || c.atomic && holds(c.output, old) != nil {
		return failed, holds(c.output, want)
	}
	if _, err := tabletest.ReadDelta[change](nil, c.Path); err != nil || c.atomic {
		return failed, err
	}
	for range 2 {
		if err := cmp.Or(c.run(dir, fsys, c.rounds), fsys.Reboot(disktest.Everything), holds(c.output, want)); err != nil {
			return failed, fmt.Errorf("recovering: %w", err)
		}
	}
	return failed, cmp.Or(c.run(dir, fsys, c.rounds), hasNoLitter(c.Path))
}

var everyFault = flag.Bool("every-fault", false, "try each kind of fault at each step, and not one after another")

func TestTableSurvivesPowerCutsAndFullDisks(t *testing.T) {
	t.Parallel()
	type fault struct {
		err  error
		loss disktest.Loss
	}
	faults := []fault{{syscall.ENOSPC, disktest.Nothing}}
	for _, loss := range disktest.Losses {
		faults = append(faults, fault{disktest.ErrCrash, loss})
	}
	for name, c := range powerCuts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := tempDir(t)
			for step, failed := 1, true; failed; step++ {
				for i, f := range faults {
					if !*everyFault && i != step%len(faults) {
						continue
					}
					var err error
					failed, err = c.try(dir, step, f.err, f.loss)
					if err != nil {
						t.Fatalf("%v at step %d, losing %s: %v", f.err, step, f.loss, err)
					}
				}
			}
		})
	}
}
