package service

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/base/retry"
)

// The pause before a pipeline that has failed is started again.
const firstPause, maxPause = time.Second, time.Minute

// A pipeline is what runs under one name. Its versions run one after another, since they share a state.
type pipeline struct {
	// current runs, or ran last. next, unless nil, starts once that has stopped.
	current, next *Version
	// fallback, unless nil, runs again if current fails before its first checkpoint.
	fallback *Version
	removed  bool
	// stop is nil unless a goroutine runs current.
	stop context.CancelFunc
	// failure is why it has given up. failing is set from a failure until the next try.
	failure error
	failing atomic.Bool
}

// An outcome is how a pipeline's goroutine has ended. beforeCheckpoint says that a version
// with a fallback made no checkpoint.
type outcome struct {
	*pipeline
	err              error
	beforeCheckpoint bool
}

func (s *Service) start(ctx context.Context, p *pipeline, v *Version) {
	ctx, p.stop = context.WithCancel(ctx)
	p.current, p.next, p.failure = v, nil, nil
	p.failing.Store(false)
	s.running++
	hasFallback := p.fallback != nil
	// It is shown at once, or the process might count as ready without it.
	shown := s.monitor.Show(v.Program)
	go func() {
		if shown != nil {
			s.ended <- outcome{p, shown, true}
			return
		}
		s.ended <- s.keepRunning(ctx, p, v, hasFallback)
	}()
}

// keepRunning runs a version. Among several pipelines it does so again after each failure but a refusal.
func (s *Service) keepRunning(ctx context.Context, p *pipeline, v *Version, hasFallback bool) outcome {
	e, tries := outcome{pipeline: p}, 0
	policy := retry.Policy{FirstPause: firstPause, MaxPause: maxPause, Temporary: func(error) bool { return p.failing.Load() }}
	_ = policy.Do(ctx, func(ctx context.Context) error { // e has the outcome
		p.failing.Store(false)
		tries++
		err := flow.Guard(func() error {
			if tries > 1 {
				if err := s.monitor.Show(v.Program); err != nil {
					return err
				}
			}
			return s.Execute(ctx, v, s.nats)
		})
		e.beforeCheckpoint = hasFallback && tries == 1 && v.Program.Snapshot().Checkpoints == 0
		if _, refused := errors.AsType[job.Refusal](err); err == nil || !s.Several || refused || e.beforeCheckpoint || ctx.Err() != nil {
			e.err = err
			return nil
		}
		p.failing.Store(true)
		s.monitor.Fail(v.Spec.Name, err)
		v.Log.Error("the pipeline has failed, and will be started again", zap.Error(err))
		return err
	})
	return e
}

// handleEnd removes, replaces or gives up a pipeline whose version has ended. It reports whether
// a reload had asked for that end.
func (s *Service) handleEnd(ctx context.Context, e outcome) (asked bool) {
	p, v := e.pipeline, e.current
	p.stop()
	p.stop, asked = nil, p.removed || p.next != nil
	s.running--
	if asked && e.err != nil {
		v.Log.Warn("the pipeline did not stop cleanly", zap.Error(e.err))
	}
	switch {
	case p.removed:
		delete(s.pipelines, v.Spec.Name)
		s.monitor.Remove(v.Spec.Name)
		v.Log.Info("stopped, since its file has gone")
	case p.next != nil:
		s.start(ctx, p, p.next)
	case e.err != nil && e.beforeCheckpoint && p.fallback != nil:
		earlier := p.fallback
		p.fallback = nil
		s.start(ctx, p, earlier)
		keepAsItWas(earlier, v.Path, e.err)
	case e.err != nil:
		p.failure = e.err
		if s.Several {
			s.monitor.Fail(v.Spec.Name, e.err)
			v.Log.Error("the pipeline cannot run until its file is corrected and reloaded", zap.Error(e.err))
		}
	default: // it has reached its limit, which must not keep the process from being ready
		s.monitor.Remove(v.Spec.Name)
	}
	return asked
}

// replace has a pipeline go on with another version.
func (s *Service) replace(ctx context.Context, p *pipeline, v *Version) {
	p.removed = false
	if p.stop == nil {
		p.fallback = nil
		s.start(ctx, p, v)
		return
	}
	switch {
	case p.failing.Load():
		p.fallback = nil
	case p.fallback == nil || p.current.Program.Snapshot().Checkpoints > 0:
		p.fallback = p.current
	}
	p.next = v
	p.stop()
}

// remove stops a pipeline for good.
func (s *Service) remove(p *pipeline) {
	p.removed, p.next = true, nil
	if p.stop != nil {
		p.stop()
		return
	}
	delete(s.pipelines, p.current.Spec.Name)
	s.monitor.Remove(p.current.Spec.Name)
}

// newest returns the version that the pipeline runs, or is about to.
func (p *pipeline) newest() *Version {
	if p.next != nil {
		return p.next
	}
	return p.current
}

// aboutFile is the subject of the warning that a pipeline's file has a mistake.
const aboutFile = "its file"

func keepAsItWas(v *Version, path string, mistake error) {
	v.Program.Warn(aboutFile, InFile(path, mistake))
	v.Log.Error("the pipeline's file has a mistake, so it goes on as it was", zap.Error(InFile(path, mistake)))
}
