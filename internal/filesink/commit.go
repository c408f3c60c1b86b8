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

// The stage's table holds a Past, in which Pending stands for an intent, and a
// savedPart for each open part.
const (
	pastKey    = "past"
	openPrefix = "open/"
)

func (s *sink[R]) Open(ctx context.Context) error {
	if err := s.openDestination(ctx); err != nil {
		return fmt.Errorf("%s: %w", s.stage.ID(), err)
	}
	s.ctx, s.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	return nil
}

func (s *sink[R]) openDestination(ctx context.Context) error {
	if err := s.Validate(s.Single, s.stage.Pipeline().Atomic()); err != nil {
		return err
	}
	past, open, err := s.load(ctx)
	if err != nil {
		return err
	}
	s.begun = past.Begun
	past.Pending = past.Pending || len(open) > 0
	return s.Destination.Open(ctx, past)
}

func (s *sink[R]) load(ctx context.Context) (past Past, open []savedPart[R], err error) {
	err = s.stage.Scan(ctx, func(key string, value []byte) error {
		switch {
		case key == pastKey:
			return decode(value, &past)
		case strings.HasPrefix(key, openPrefix):
			open = append(open, savedPart[R]{})
			return decode(value, &open[len(open)-1])
		}
		return nil
	})
	return past, open, err
}

// adopt has the first checkpoint publish the parts that the last run left open.
func (s *sink[R]) adopt(ctx context.Context) error {
	_, open, err := s.load(ctx)
	if err != nil {
		return err
	}
	saved := make(chan struct{})
	close(saved)
	keep := make([]Part[R], len(open))
	for i, left := range open {
		seal, err := s.format.seal(left.Recipe, &s.stage.Stats)
		if err != nil {
			return fmt.Errorf("%s: %w", s.stage.ID(), err)
		}
		keep[i] = left.Part
		s.ended = append(s.ended, &part[R]{
			savedPart: left, sealed: seal != nil, saved: saved,
			finish: func(ctx context.Context) (R, error) { return s.Destination.Resume(ctx, left.Part, seal) },
		})
		s.stage.CheckpointBy(time.Now())
	}
	held, err := s.rejoin(ctx)
	if err == nil {
		err = s.Destination.Sweep(ctx, append(keep, held...))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.stage.ID(), err)
	}
	return nil
}

func (s *sink[R]) Prepare(_ context.Context, barrier *flow.Barrier) (flow.Flush, error) {
	if s.Single && s.begun == 0 && !s.OmitEmpty {
		if _, err := s.begin(""); err != nil {
			return nil, err
		}
	}
	if now := time.Now(); len(s.open) > 0 && (barrier.Last || !now.Before(s.due)) {
		s.retireAll(now)
	}
	tasks, err := s.saveOpen()
	if err != nil {
		return nil, err
	}
	ended, commit := s.ended, Commit[R]{Begun: s.begun, Held: s.Joint != nil}
	s.ended = nil
	for _, p := range ended {
		if p.saved != nil {
			s.stage.Delete(openKey(p.Name))
		}
		tasks = append(tasks, func(ctx context.Context) error { return p.end(ctx, s.sealing) })
	}
	publish := len(ended) > 0 || s.stage.Pipeline().Atomic()
	if len(tasks) == 0 && !publish {
		return nil, nil
	}
	return func(ctx context.Context) ([]byte, error) {
		if err := s.runAll(ctx, tasks); err != nil {
			return nil, err
		}
		for _, p := range ended {
			commit.Parts = append(commit.Parts, p.Part)
		}
		if err := s.Destination.Prepare(ctx, commit); err != nil {
			return nil, err
		}
		if commit.Held {
			return nil, s.hold(commit)
		}
		if err := put(s.stage, pastKey, Past{Begun: commit.Begun, Pending: publish}); err != nil || !publish {
			return nil, err
		}
		return json.Marshal(commit)
	}, nil
}

func (s *sink[R]) retireAll(now time.Time) {
	interval := defaultRollInterval
	for _, folder := range slices.Sorted(maps.Keys(s.open)) {
		if s.open[folder].Recipe.Sealed {
			interval = SlowRollInterval
		}
		s.retire(s.open[folder])
	}
	s.due = now.Add(cmp.Or(s.RollInterval, interval))
}

type task = func(context.Context) error

// saveOpen returns the work that puts the parts that stay open into the checkpoint.
func (s *sink[R]) saveOpen() (tasks []task, err error) {
	if len(s.open) > 0 {
		s.stage.CheckpointBy(s.due)
	}
	if !s.stage.Pipeline().Durable() {
		return nil, nil
	}
	if err := s.spillAll(); err != nil {
		return nil, err
	}
	for _, p := range s.open {
		if !p.changed {
			continue
		}
		snapshot, save, done := p.savedPart, p.draft.Save(), make(chan struct{})
		p.changed, p.saved = false, done
		tasks = append(tasks, func(ctx context.Context) (err error) {
			if snapshot.Ref, err = save(ctx); err != nil {
				return err
			}
			close(done)
			return put(s.stage, openKey(snapshot.Name), snapshot)
		})
	}
	return tasks, nil
}

// runAll also stops the background work if it fails, for a task may wait for that.
func (s *sink[R]) runAll(ctx context.Context, tasks []task) error {
	defer context.AfterFunc(ctx, func() { s.cancel(context.Cause(ctx)) })()
	var group errgroup.Group
	group.SetLimit(parallel)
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

func (s *sink[R]) Commit(ctx context.Context, intent []byte) error {
	var commit Commit[R]
	if err := decode(intent, &commit); err != nil {
		return err
	}
	if err := s.Destination.Publish(ctx, commit); err != nil {
		return err
	}
	s.stage.Stats.Files.Add(int64(len(commit.Parts)))
	return put(s.stage, pastKey, Past{Begun: commit.Begun})
}

// openKey keeps users' text out of keys, which some stores restrict.
func openKey(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%x", openPrefix, sum[:12])
}

func put[V any](stage *flow.Stage, key string, value V) error {
	encoded, err := json.Marshal(value)
	if err == nil {
		stage.Put(key, encoded)
	}
	return err
}

func decode[V any](saved []byte, value *V) error {
	if err := json.Unmarshal(saved, value); err != nil {
		return fmt.Errorf("the state is damaged: %w", err)
	}
	return nil
}
