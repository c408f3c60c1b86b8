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

// An ending says that a pipeline's goroutine has ended. unproven says that it failed before any checkpoint.
type ending struct {
	*pipeline
	err      error
	unproven bool
}

func (s *Service) start(ctx context.Context, p *pipeline, v *Version) {
	ctx, p.stop = context.WithCancel(ctx)
	p.current, p.next, p.failure = v, nil, nil
	p.failing.Store(false)
	s.running++
	onTrial := p.fallback != nil
	// It is shown at once, or the process might count as ready without it.
	shown := s.monitor.Show(v.Program)
	go func() {
		if shown != nil {
			s.ended <- ending{p, shown, true}
			return
		}
		s.ended <- s.keepRunning(ctx, p, v, onTrial)
	}()
}

// keepRunning runs a version. Among several pipelines it does so again after each failure that time may mend.
func (s *Service) keepRunning(ctx context.Context, p *pipeline, v *Version, onTrial bool) ending {
	e, tries := ending{pipeline: p}, 0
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
		e.unproven = onTrial && tries == 1 && v.Program.Snapshot().Checkpoints == 0
		if _, refused := errors.AsType[job.Refusal](err); err == nil || !s.Several || refused || e.unproven || ctx.Err() != nil {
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

// follow does what comes after the end of a pipeline's version. It reports whether a reload had asked for that end.
func (s *Service) follow(ctx context.Context, e ending) (asked bool) {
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
	case e.err != nil && e.unproven && p.fallback != nil:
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
	if proven := p.fallback == nil || p.current.Program.Snapshot().Checkpoints > 0; p.failing.Load() {
		p.fallback = nil
	} else if proven {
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

// aboutFile is what the warning of a version whose file has a mistake is about.
const aboutFile = "its file"

func keepAsItWas(v *Version, path string, mistake error) {
	v.Program.Warn(aboutFile, InFile(path, mistake))
	v.Log.Error("the pipeline's file has a mistake, so it goes on as it was", zap.Error(InFile(path, mistake)))
}
