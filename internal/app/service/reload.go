package service

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/app/job"
)

func (s *Service) reload(ctx context.Context) {
	files, err := s.Load()
	if err == nil && s.Several {
		files, err = s.withoutRemoved(files)
	}
	if err != nil {
		s.Log.Error("cannot reload, so all pipelines go on as they were", zap.Error(err))
		return
	}
	c := s.apply(ctx, s.compile(files))
	s.Log.Info("reloaded the pipelines' files", zap.Int("unchanged", c.unchanged), zap.Int("started", c.started),
		zap.Int("restarted", c.restarted), zap.Int("stopped", c.stopped), zap.Int("mistakes", c.mistakes))
}

// withoutRemoved leaves out the files that no longer exist, so that their pipelines stop.
func (s *Service) withoutRemoved(files []File) (present []File, err error) {
	for _, f := range files {
		if _, err := os.Stat(f.Path); !errors.Is(err, fs.ErrNotExist) {
			present = append(present, f)
		} else if s.anyFrom(func(path string) bool { return filepath.Dir(path) == filepath.Clean(f.Path) }) != nil {
			// A folder that has gone is more likely being replaced than meant to stop all its pipelines.
			return nil, f.Err
		}
	}
	return present, nil
}

// anyFrom returns a pipeline whose file's path passes a test, or nil.
func (s *Service) anyFrom(test func(path string) bool) *pipeline {
	for _, p := range s.pipelines {
		if !p.removed && test(p.newest().Path) {
			return p
		}
	}
	return nil
}

func (s *Service) pipelineOf(v *Version) *pipeline {
	return s.anyFrom(func(path string) bool { return path == v.Path })
}

// compile makes a version of each file. It changes nothing.
func (s *Service) compile(files []File) (versions []*Version) {
	for _, f := range files {
		v := &Version{File: f}
		if v.Err == nil {
			v.Err = flow.Guard(func() error { return s.compileVersion(v) })
		}
		versions = append(versions, v)
	}
	return versions
}

func (s *Service) compileVersion(v *Version) (err error) {
	if err := v.Spec.JoinProcess(s.Process); err != nil {
		return job.Refuse(err)
	}
	v.Log = s.Logger(v.Spec)
	v.Program, err = job.Compile(v.Spec, s.Mode, v.Log)
	if err != nil {
		return err
	}
	running := s.pipelineOf(v)
	switch {
	case s.Several && v.Program.ReadsStdin():
		return job.Refuse(errors.New("a pipeline that reads standard input needs a process of its own"))
	case running != nil && !s.Several && running.current.Spec.Name != v.Spec.Name:
		return errors.New("with another name it is another pipeline: restart the process to change that")
	case running != nil && running.current.Program.ReadsStdin() && !running.current.Spec.Equal(v.Spec):
		return errors.New("a pipeline that reads standard input cannot be restarted, since that cannot be read twice")
	}
	return nil
}

// A change counts what has become of the files.
type change struct{ unchanged, started, restarted, stopped, mistakes int }

// apply starts, restarts and stops pipelines, so that they are those of some versions.
func (s *Service) apply(ctx context.Context, versions []*Version) (c change) {
	for name := range s.unusable {
		s.monitor.Remove(name)
	}
	s.unusable = map[string]error{}
	claimed := s.claim(versions)
	for name, p := range s.pipelines {
		if !p.removed && !slices.ContainsFunc(claimed, func(f File) bool { return f.Spec.Name == name }) {
			c.stopped++
			s.remove(p)
		}
	}
	for _, v := range versions {
		if v.Err != nil {
			continue
		}
		switch p := s.pipelines[v.Spec.Name]; {
		case p == nil:
			c.started++
			s.pipelines[v.Spec.Name] = new(pipeline)
			s.start(ctx, s.pipelines[v.Spec.Name], v)
		case p.removed || p.failure != nil || p.failing.Load() || p.newest().Path != v.Path || !p.newest().Spec.Equal(v.Spec):
			c.restarted++
			s.replace(ctx, p, v)
		default:
			c.unchanged++
			p.newest().Program.Warn(aboutFile, nil)
		}
	}
	for _, v := range versions {
		if v.Err != nil {
			c.mistakes++
			s.report(v)
		}
	}
	return c
}

// claim returns the pipelines that are to run, and sets the Err of those that would collide.
// A pipeline that runs has the first right to its name and state, also if its file now has a mistake.
func (s *Service) claim(versions []*Version) (claimed claims) {
	rank := func(v *Version) int {
		switch p := s.pipelineOf(v); {
		case p == nil:
			return 2
		case v.Err == nil && v.Spec.Name != p.current.Spec.Name:
			return 1
		}
		return 0
	}
	for _, v := range slices.SortedStableFunc(slices.Values(versions), func(a, b *Version) int { return cmp.Compare(rank(a), rank(b)) }) {
		if v.Err == nil {
			v.Err = claimed.add(v.File)
		}
		if p := s.pipelineOf(v); v.Err != nil && p != nil {
			_ = claimed.add(p.newest().File) // if another has taken its place, it stops
		}
	}
	return claimed
}

// report makes a file's mistake known.
func (s *Service) report(v *Version) {
	if p := s.pipelineOf(v); p != nil {
		keepAsItWas(p.newest(), v.Path, v.Err)
		return
	}
	name := strings.TrimSuffix(filepath.Base(v.Path), filepath.Ext(v.Path))
	if s.pipelines[name] != nil || s.unusable[name] != nil {
		name = v.Path
	}
	mistake := InFile(v.Path, v.Err)
	s.unusable[name] = mistake
	s.monitor.Fail(name, mistake)
	s.Log.Error("a pipeline cannot run until its file is corrected and reloaded", zap.Error(mistake))
}
