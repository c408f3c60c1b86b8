package filesink

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/flow/flowtest"
	"github.com/streamer/streamer/internal/testutil/expect"
)

// interruptedJob has published a, holds b in an open part, and has lost c.
func interruptedJob(t *testing.T, sealed bool) (testJob, *fakeState) {
	job, state := newJob(t, []string{"a"}, []string{"b"}, []string{"c"}), newFakeState("state")
	job.RollInterval, job.sealed = time.Hour, sealed
	state.around = func(save func() error) error {
		if err := save(); err != nil || string(state.tables["positions"]["rounds"]) != "2" {
			return err
		}
		return errBadInput
	}
	expect.Error(t, job.on(state).run(), errBadInput.Error())
	state.around = nil
	return job, state
}

func TestOpenPartNeedsNoInput(t *testing.T) {
	job, state := interruptedJob(t, false)
	// The path is spelled in another way and the options differ, which must not matter either.
	expect.NoError(t, testJob{Options: Options{Path: "./out/", Compress: Gzip}}.on(state).run())
	job.rounds = job.rounds[:2]
	expect.NoError(t, job.complete())
}

func TestOpenPartNeedsItsSealer(t *testing.T) {
	job, state := interruptedJob(t, true)
	expect.Error(t, testJob{Options: job.Options}.on(state).run(), "codec")
	job.on(state).mustComplete(t)
}

func TestOpenPartThatWasDamaged(t *testing.T) {
	job, state := interruptedJob(t, false)
	spools, _ := filepath.Glob("out/.streamer-*/0/1-*")
	content, err := os.ReadFile(spools[0])
	expect.NoError(t, errors.Join(err, os.Truncate(spools[0], 3)))
	expect.Error(t, job.on(state).run(), "cut short")
	expect.NoError(t, os.Remove(spools[0]))
	expect.Error(t, job.on(state).run(), "removed")
	expect.NoError(t, os.WriteFile(spools[0], content, 0o666))
	job.on(state).mustComplete(t)
}

func TestOutputThatVanished(t *testing.T) {
	job, state := interruptedJob(t, false)
	// This is how a volume looks when it is not mounted.
	expect.NoError(t, errors.Join(os.Rename("out", "away"), os.Mkdir("out", 0o777)))
	expect.Error(t, job.on(state).run(), "not yet published")
	expect.NoError(t, errors.Join(os.Remove("out"), os.Rename("away", "out")))
	job.on(state).mustComplete(t)

	lanes, _ := filepath.Glob("out/.streamer-*/0")
	expect.NoError(t, os.RemoveAll("out"))
	expect.Error(t, job.on(state).run(), "create that folder")
	expect.NoError(t, errors.Join(os.MkdirAll(lanes[0], 0o777), job.on(state).run()))
	job.rounds = append(job.rounds, []string{"d"})
	expect.NoError(t, job.on(state).run())
	job.rounds = job.rounds[3:]
	expect.NoError(t, job.complete())
}

func TestOutputThatVanishesAtAnySave(t *testing.T) {
	for at := 1; at <= 4; at++ {
		job, state := newJob(t, []string{"a"}, []string{"b"}, []string{"c"}), newFakeState("state")
		job.RollInterval = -1
		saves := 0
		state.around = func(save func() error) error {
			if _, err := os.Stat("out"); err != nil && saves == 0 {
				return save() // the output has yet to be claimed
			}
			saves++
			if saves == at {
				return errors.Join(os.Rename("out", "away"), save())
			}
			return save()
		}
		expect.Error(t, job.on(state).run(), "changed while in use")
		expect.Error(t, job.on(state).run(), "put it back")
		expect.NoError(t, os.Rename("away", "out"))
		job.on(state).mustComplete(t)
	}
}

func TestOutputBelongsToOneState(t *testing.T) {
	job, state := newJob(t, []string{"a"}), newFakeState("state")
	job.on(state).mustComplete(t)
	backup := state.clone()
	job.rounds = append(job.rounds, []string{"b"})
	job.on(state).mustComplete(t)
	before := listTree("out")

	for range 3 { // however often it tries
		expect.Error(t, job.on(backup).run(), "old copy")
	}
	expect.Error(t, job.on(newFakeState("new")).run(), "another state")
	expect.Error(t, job.run(), "not empty")
	expect.Error(t, testJob{Options: Options{Path: "out", Overwrite: true}}.run(), "only what a replay wrote")
	expectTree(t, "out", before...)

	expect.NoError(t, os.RemoveAll(filepath.Join("out", before[0])))
	expect.Error(t, job.on(newFakeState("new")).run(), "earlier output")
}

func TestOutputMayMoveOrBeSpelledAnotherWay(t *testing.T) {
	job, state := interruptedJob(t, false)
	job.Path, _ = filepath.Abs("out")
	job.on(state).mustComplete(t)
	expect.NoError(t, os.Rename("out", "moved"))
	job.Path, job.rounds = "moved", append(job.rounds, []string{"d"})
	job.on(state).mustComplete(t)

	job.beside = func(in flow.Stream[string]) { To(in, partEncoder{}, Options{Path: "moved"}) }
	expect.Error(t, job.on(state).run(), "only once")
}

func TestOutputOfBadRecordsMayBeClearedWhileRunning(t *testing.T) {
	job, state := newJob(t, []string{"a"}, []string{"b"}), newFakeState("state")
	job.OmitEmpty = true
	cleared := make(chan error, 1)
	state.around = func(save func() error) error {
		if _, err := os.Stat("away"); err != nil && len(state.tables["intents"]) > 0 {
			cleared <- os.Rename("out", "away")
		}
		return save()
	}
	p := flow.New(flow.Options{Store: state.open()})
	in := flow.Serial(flowtest.Rounds[string]{Items: job.rounds}.Read(p), func(_ context.Context, in, out *flow.Batch[string]) error {
		out.Items = append(out.Items, in.Items...)
		if slices.Contains(in.Items, "b") {
			return <-cleared
		}
		return nil
	})
	To(in, partEncoder{}, job.Options)
	expect.NoError(t, p.Run(t.Context()))
	expect.NoError(t, testJob{Options: Options{Path: "away"}, rounds: job.rounds[:1]}.complete())
	expect.NoError(t, testJob{Options: job.Options, rounds: job.rounds[1:]}.complete())
}

func TestStateThatWroteNothingLetsGo(t *testing.T) {
	job := newJob(t)
	job.on(newFakeState("first")).mustComplete(t)
	job.rounds = [][]string{{"a"}}
	job.on(newFakeState("second")).mustComplete(t)
}

func TestTwoPipelinesOnOneOutput(t *testing.T) {
	for range 20 {
		job := newJob(t, []string{"a"})
		var both sync.WaitGroup
		var errs [2]error
		for i := range errs {
			both.Go(func() { errs[i] = job.on(newFakeState(fmt.Sprint("state", i))).run() })
		}
		both.Wait()
		if errs[0] != nil && errs[1] != nil {
			job.rounds = nil
		}
		expect.NoError(t, job.complete())
		expect.Error(t, errors.Join(errs[:]...), "another state")
	}
	job := newJob(t, []string{"a"})
	job.beside = func(in flow.Stream[string]) { To(in, partEncoder{}, Options{Path: "out/"}) }
	expect.Error(t, job.on(newFakeState("state")).run(), "only once")
}

func TestLanesShareAnOutput(t *testing.T) {
	all := newJob(t)
	all.PartitionBy, all.RollInterval = []string{"k"}, time.Hour
	var lanes sync.WaitGroup
	for lane := 1; lane <= 4; lane++ {
		job, state := all, newFakeState("state")
		job.rounds, state.owner.Lane = nil, lane
		for i := range 9 {
			job.rounds = append(job.rounds, []string{fmt.Sprintf("%d,%d-%d", i%2, lane, i)})
		}
		all.rounds = append(all.rounds, job.rounds...)
		lanes.Go(func() {
			for rounds, n := job.rounds, 3; n <= 9; n += 3 {
				job.rounds = rounds[:n]
				if err := job.on(state).run(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	lanes.Wait()
	got, err := visibleRecords("out")
	expect.NoError(t, err)
	if want := slices.Sorted(slices.Values(slices.Concat(all.rounds...))); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The old owner is frozen before or after each save, while a new one does the whole job.
func TestOvertakenOwnerPublishesNothingOfItsOwn(t *testing.T) {
	for at, overtaken := 1, true; overtaken; at++ {
		job, state := newJob(t, []string{"a"}, []string{"b"}, []string{"c"}, []string{"d"}), newFakeState("state")
		job.RollInterval, overtaken = time.Hour, false
		steps, newErr := 0, error(nil)
		freeze := func() {
			steps++
			if steps == at {
				overtaken, newErr = true, job.on(state).run()
			}
		}
		state.around = func(save func() error) error {
			freeze()
			defer freeze()
			return save()
		}
		oldErr := job.on(state).run()
		expect.NoError(t, errors.Join(newErr, job.complete()))
		if oldErr != nil && !errors.Is(oldErr, checkpoint.ErrFenced) && !errors.Is(oldErr, os.ErrNotExist) {
			t.Errorf("step %d: the old owner failed with %v", at, oldErr)
		}
		job.on(state).mustComplete(t)
	}
}
