package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/filesink"
	"github.com/streamer/streamer/internal/filesource"
)

const (
	itemStateTable, itemStateKey = "cluster", "trial"
	// After deathsToIsolate workers in a row have died on an item with nothing committed,
	// its files are read one by one. After deathsToFail, the one being read is failed.
	deathsToIsolate, deathsToFail = 2, 3
)

// errKillsWorkers is the cause with which a file is failed after deathsToFail.
var errKillsWorkers = errors.New("each worker that read this file died or hung: see why (memory?), then use streamer redo --failed")

// An itemState is the progress of a lane's latest item. It is saved in the lane's
// state with gob, so its fields must keep their names.
type itemState struct {
	Number uint64
	// Runner is the worker that is running it. It is cleared unless that worker dies.
	Runner string
	// Deaths counts the runners that have died since Progress last changed. Progress
	// grows with the files and bytes that the lane has committed.
	Deaths   int
	Progress int64
	// Isolated has the files read one by one. Those before Next are done.
	Isolated bool
	Next     int
	Done     bool
	// Again says after what time each unfinished file should be assigned again.
	Again map[string]time.Duration
}

// An attempt is one worker's try at an item.
type attempt struct {
	*Worker
	itemState
	item  *item
	store checkpoint.Store
}

func (a *attempt) run(ctx context.Context) error {
	for {
		if err := a.open(ctx); err != nil || a.Done {
			return err
		}
		a.Runner = a.id
		if err := a.save(ctx); err != nil {
			return err
		}
		err := a.read(ctx)
		a.Runner = ""
		// If the save is fenced, any error came from another worker taking the lane over.
		if saveErr := a.saveLast(ctx); err == nil || errors.Is(saveErr, checkpoint.ErrFenced) {
			err = saveErr
		}
		if err != nil || a.Done {
			return err
		}
	}
}

// open takes the lane over. Each run of a job needs an epoch of its own.
func (a *attempt) open(ctx context.Context) error {
	a.close()
	store, err := a.openLane(ctx, a.item.Lane, false)
	if err != nil {
		return err
	}
	a.store = laneStore{store, a.cluster}
	saved, err := store.Get(ctx, itemStateTable, itemStateKey)
	if saved != nil {
		a.itemState, err = decode[itemState](saved)
	}
	if err != nil {
		return err
	}
	if a.Number != a.item.Number {
		a.itemState = itemState{Number: a.item.Number, Done: a.Number > a.item.Number}
	}
	return a.countCrashes(ctx)
}

// countCrashes counts the death of the item's last runner, unless that committed something.
func (a *attempt) countCrashes(ctx context.Context) error {
	var progress int64
	err := filesource.Receipts(ctx, a.store, func(r filesource.Receipt) error {
		progress += r.Bytes + 1
		return nil
	})
	switch {
	case a.Runner == "":
	case progress != a.Progress:
		a.Deaths = 0
	case a.absent(ctx, a.Runner):
		a.Deaths++
	}
	a.Progress = progress
	if a.Runner != "" {
		a.log.Info("taking over from another worker", zap.Int("files", len(a.item.Files)))
	}
	if a.Deaths >= deathsToIsolate && !a.Isolated && len(a.item.Files) > 1 {
		a.log.Warn("workers have died on these files, so they are read one by one", zap.String("first", a.item.Files[0].Path))
		a.Isolated, a.Deaths = true, 1
	}
	return err
}

// read runs the job on the item's files, or on the next of them.
func (a *attempt) read(ctx context.Context) error {
	assignment := &filesource.Assignment{Files: a.item.Files}
	if a.Isolated {
		assignment.Files = assignment.Files[a.Next : a.Next+1]
	}
	if a.Deaths >= deathsToFail {
		assignment.Refusal = errKillsWorkers
	}
	reader := a.program.Reader(inputOf(a.item.Lane), &exchange{Worker: a.Worker, lane: a.item.Lane, round: a.item.Round})
	j, err := a.build(reader, job.Options{Store: a.store, Assignment: assignment}, filesink.DeferredPublish{Phase: filesink.Hold})
	if err != nil {
		return err
	}
	a.current.Store(a.item)
	defer a.current.Store(nil)
	if err := j.Run(ctx); err != nil {
		return err
	}
	if a.Again == nil {
		a.Again = map[string]time.Duration{}
	}
	if !assignment.Final {
		maps.Copy(a.Again, assignment.Again)
	}
	a.Next, a.Deaths = a.Next+len(assignment.Files), 1
	a.Done = a.Next == len(a.item.Files)
	return nil
}

func (a *attempt) save(ctx context.Context) error {
	delta := checkpoint.Delta{}
	delta.Put(itemStateTable, itemStateKey, encode(a.itemState))
	if err := a.store.Save(ctx, delta); err != nil {
		return fmt.Errorf("saving a checkpoint: %w", err)
	}
	return nil
}

// saveLast is save that goes on for answerTimeout after ctx has ended, so that a
// worker that is stopped is not counted as dead.
func (a *attempt) saveLast(ctx context.Context) error {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(answerTimeout, cancel) })()
	return a.save(lasting)
}

func (a *attempt) close() {
	if a.store != nil {
		_ = a.store.Close() // the connection is shared, and all is saved
	}
}
