package filesink

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/flow"
)

// The stage's table holds a history, and a savedPart for each open part.
const (
	historyKey = "past"
	openPrefix = "open/"
)

func (s *sink[R]) Open(ctx context.Context) error {
	if err := s.openDestination(ctx); err != nil {
		return s.named(err)
	}
	s.ctx, s.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	return nil
}

func (s *sink[R]) openDestination(ctx context.Context) error {
	s.run = s.newRun()
	if err := s.validate(s.atomic); err != nil {
		return err
	}
	past, open, err := s.load(ctx)
	if err != nil {
		return err
	}
	s.begun, s.prepared = past.Begun, past.Ended
	past.Pending = past.Pending || len(open) > 0
	s.destination = s.newDestination(s.run)
	return s.destination.Open(ctx, past)
}

func (s *sink[R]) load(ctx context.Context) (past history, open []savedPart[R], err error) {
	err = s.stage.Scan(ctx, func(key string, value []byte) error {
		switch {
		case key == historyKey:
			return loadJSON(value, &past)
		case strings.HasPrefix(key, openPrefix):
			open = append(open, savedPart[R]{})
			return loadJSON(value, &open[len(open)-1])
		}
		return nil
	})
	return past, open, err
}

// resume runs before anything is read. It takes over what the last run left, and frees the rest.
func (s *sink[R]) resume(ctx context.Context) error {
	open, err := s.adoptOpenParts(ctx)
	if err != nil {
		return err
	}
	held, err := s.runPhase(ctx)
	if err != nil {
		return err
	}
	keep := slices.Concat(open, held)
	if err := s.destination.Sweep(ctx, keep); err != nil || s.atomic || s.table != nil {
		return err
	}
	if len(keep) > 0 {
		s.format.partitions.spellAs(keep[0].Name)
		return nil
	}
	return s.format.partitions.spellAsOutput(ctx, s.run)
}

// adoptOpenParts has the first checkpoint end and publish the parts that the last run left open.
func (s *sink[R]) adoptOpenParts(ctx context.Context) (refs []partRef[R], err error) {
	_, open, err := s.load(ctx)
	if err != nil {
		return nil, err
	}
	saved := make(chan struct{})
	close(saved)
	for _, left := range open {
		seal, err := s.format.seal(left.Recipe, &s.stage.Stats)
		if err != nil {
			return nil, err
		}
		adopted := &part[R]{savedPart: left, sealed: seal != nil, saved: saved}
		if seal == nil {
			seal = copySpool
		}
		adopted.finish = func(ctx context.Context) (R, error) { return s.destination.Resume(ctx, left.partRef, seal) }
		s.ended, refs = append(s.ended, adopted), append(refs, left.partRef)
		s.stage.CheckpointBy(time.Now())
	}
	return refs, nil
}

// Prepare ends the parts that are due and saves the others. The ended ones make up the intent.
func (s *sink[R]) Prepare(_ context.Context, barrier *flow.Barrier) (flow.Flush, error) {
	if s.single() && s.begun == 0 && !s.OmitEmpty {
		if _, err := s.begin(""); err != nil {
			return nil, err
		}
	}
	now, together := time.Now(), s.table != nil && s.table.together
	due := s.rollNow.Swap(false) || barrier.Last || !now.Before(s.due)
	if due && (len(s.open) > 0 || together && len(s.ended) > 0) {
		s.retireAll(now)
	}
	tasks, err := s.saveOpen()
	if err != nil {
		return nil, err
	}
	var ended []*part[R]
	if together && !due {
		tasks = append(tasks, s.saveEnded()...)
	} else {
		ended, s.ended = s.ended, nil
	}
	shown := s.prepared
	s.prepared += uint64(len(ended))
	next := commit[R]{Begun: s.begun, Ended: s.prepared, deferred: s.Deferred != nil}
	for _, p := range ended {
		if p.saved != nil || p.waiting {
			s.stage.Delete(openKey(p.Name))
		}
		tasks = append(tasks, func(ctx context.Context) error { return p.end(ctx, s.sealing) })
	}
	publish := len(ended) > 0 || s.atomic
	if len(tasks) == 0 && !publish {
		return nil, nil
	}
	return func(ctx context.Context) ([]byte, error) {
		if err := s.runAll(ctx, tasks); err != nil {
			return nil, err
		}
		for _, p := range ended {
			next.Parts = append(next.Parts, p.partRef)
		}
		if err := s.destination.Prepare(ctx, next); err != nil {
			return nil, err
		}
		if next.deferred {
			return nil, s.hold(next)
		}
		if err := saveJSON(s.stage, historyKey, history{Begun: next.Begun, Pending: publish, Ended: next.Ended, Shown: shown}); err != nil || !publish {
			return nil, err
		}
		return json.Marshal(next)
	}, nil
}

// retireAll ends the open parts, and sets the time at which the next ones will end.
func (s *sink[R]) retireAll(now time.Time) {
	interval := defaultRollInterval
	for _, folder := range slices.Sorted(maps.Keys(s.open)) {
		if s.open[folder].Recipe.Sealed {
			interval = slowRollInterval
		}
		s.retire(s.open[folder])
	}
	if s.table != nil {
		interval = s.table.interval()
	}
	s.due = now.Add(cmp.Or(s.RollInterval, interval))
}

type task = func(context.Context) error

// saveOpen returns the work that puts the parts that stay open into the checkpoint.
func (s *sink[R]) saveOpen() (tasks []task, err error) {
	if len(s.open) > 0 {
		s.stage.CheckpointBy(s.due)
	}
	if !s.durable {
		return nil, nil
	}
	if err := s.flushAll(); err != nil {
		return nil, err
	}
	for _, p := range s.open {
		if !p.changed {
			continue
		}
		snapshot, save, done := p.savedPart, p.draft.Save(), make(chan struct{})
		p.changed, p.saved = false, done
		tasks = append(tasks, func(ctx context.Context) (err error) {
			snapshot.Ref, err = save(ctx)
			if err != nil {
				return err
			}
			close(done)
			return saveJSON(s.stage, openKey(snapshot.Name), snapshot)
		})
	}
	return tasks, nil
}

// saveEnded returns the work that puts ended parts into the checkpoint, to wait there
// for the open ones.
func (s *sink[R]) saveEnded() (tasks []task) {
	if len(s.ended) > 0 {
		s.stage.CheckpointBy(s.due)
	}
	for _, p := range s.ended {
		if p.waiting {
			continue
		}
		p.waiting = true
		tasks = append(tasks, func(ctx context.Context) error {
			if err := p.end(ctx, s.sealing); err != nil {
				return err
			}
			return saveJSON(s.stage, openKey(p.Name), p.savedPart)
		})
	}
	return tasks
}

// runAll runs tasks in parallel. A failure also stops the background work, since
// another task may be waiting for that.
func (s *sink[R]) runAll(ctx context.Context, tasks []task) error {
	defer s.cancelWith(ctx)()
	var group errgroup.Group
	group.SetLimit(parallelParts)
	for _, task := range tasks {
		if s.ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			if err := flow.Guard(func() error { return task(s.ctx) }); err != nil {
				s.cancel(err)
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), context.Cause(s.ctx))
}

// Commit publishes the parts of an intent.
func (s *sink[R]) Commit(ctx context.Context, intent []byte) error {
	var saved commit[R]
	if err := loadJSON(intent, &saved); err != nil {
		return err
	}
	if err := s.destination.Publish(ctx, saved); err != nil {
		return err
	}
	s.stage.Stats.Files.Add(int64(len(saved.Parts)))
	s.countVisible(saved.Parts)
	return saveJSON(s.stage, historyKey, history{Begun: saved.Begun, Ended: saved.Ended, Shown: saved.Ended})
}

func (s *sink[R]) countVisible(parts []partRef[R]) {
	for _, part := range parts {
		s.stage.Stats.Visible.Add(part.Records)
	}
}

// openKey returns the key of an open part. It hashes the name, because some
// checkpoint stores restrict the characters of keys.
func openKey(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%x", openPrefix, sum[:12])
}

func saveJSON[V any](stage *flow.Stage, key string, value V) error {
	encoded, err := json.Marshal(value)
	if err == nil {
		stage.Put(key, encoded)
	}
	return err
}

func loadJSON[V any](saved []byte, value *V) error {
	if err := json.Unmarshal(saved, value); err != nil {
		return fmt.Errorf("the state is damaged: %w", err)
	}
	return nil
}
