// Package service runs the pipelines of one process, behind one HTTP server and with one NATS
// server. It tries again those that fail, and follows the changes to their files.
package service

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/job"
	"github.com/streamer/streamer/internal/app/monitor"
	"github.com/streamer/streamer/internal/app/spec"
)

// A Service is a process's pipelines. Only the goroutine of Run changes it.
type Service struct {
	Mode job.Mode
	// Several says that pipelines may come and go, and that none ends the process by failing.
	Several bool
	// Process has the options that the pipelines share.
	Process *spec.Spec
	Log     *zap.Logger
	// Logger returns the log of one pipeline.
	Logger func(*spec.Spec) *zap.Logger
	// Execute runs a pipeline until it ends, or ctx does.
	Execute func(ctx context.Context, v *Version, server *job.NATSServer) error
	// Load is called for each signal on Reload, which may be nil.
	Load   func() ([]File, error)
	Reload <-chan os.Signal

	monitor   *monitor.Server
	nats      *job.NATSServer
	pipelines map[string]*pipeline // by name
	// unusable has the mistakes of the files that do not run, by the names that the monitor shows.
	unusable map[string]error
	running  int
	ended    chan outcome
}

// A Version is a pipeline as its file described it at one time.
type Version struct {
	File
	Program *job.Program
	Log     *zap.Logger
}

// Run runs the pipelines of some files until ctx ends, or until the last of them has ended by itself.
func (s *Service) Run(ctx context.Context, files []File) error {
	s.pipelines, s.ended = map[string]*pipeline{}, make(chan outcome)
	// The server's credentials are those of the pipeline that asks for it, and compiling gives serve-nats to all.
	specs := Specs(files)
	owner := slices.IndexFunc(specs, func(s *spec.Spec) bool { return s.ServeNATS != "" })
	versions := s.compile(files)
	if !slices.ContainsFunc(versions, func(v *Version) bool { return v.Err == nil }) {
		var mistakes []error
		for _, v := range versions {
			mistakes = append(mistakes, s.named(v.Path, v.Err))
		}
		return errors.Join(mistakes...)
	}
	if s.Process.HTTP != "" {
		var err error
		s.monitor, err = monitor.Start(spec.Address(s.Process.HTTP), s.Log)
		if err != nil {
			return err
		}
		defer s.monitor.Close()
	}
	if owner >= 0 {
		if err := s.serveNATS(specs[owner], specs); err != nil {
			return err
		}
		defer s.nats.Close()
	}
	s.apply(ctx, versions)
	return s.supervise(ctx)
}

func (s *Service) serveNATS(owner *spec.Spec, all []*spec.Spec) (err error) {
	own := *owner
	own.ServeNATSMaxSize = s.Process.ServeNATSMaxSize
	if !s.Several { // its pipeline starts the server, once it has its state
		s.nats, err = job.NewNATSServer(&own, nil, s.Log)
		return err
	}
	s.nats, err = job.NewNATSServer(&own, all, s.Log)
	if err != nil {
		return err
	}
	return s.nats.Start()
}

// supervise returns the errors of the last commits if ctx has ended, and else those of the pipelines that gave up.
func (s *Service) supervise(ctx context.Context) error {
	for {
		select {
		case <-s.Reload:
			s.reload(ctx)
		case e := <-s.ended:
			if ctx.Err() != nil {
				return s.awaitAll(e)
			}
			if asked := s.handleEnd(ctx, e); !asked && s.running == 0 {
				return s.failures()
			}
		case <-ctx.Done():
			return s.awaitAll()
		}
	}
}

func (s *Service) awaitAll(ended ...outcome) error {
	for len(ended) < s.running {
		ended = append(ended, <-s.ended)
	}
	var errs []error
	for _, e := range ended {
		errs = append(errs, s.named(e.current.Path, e.err))
	}
	return errors.Join(errs...)
}

func (s *Service) failures() error {
	errs := slices.Collect(maps.Values(s.unusable))
	for _, p := range s.pipelines {
		errs = append(errs, s.named(p.current.Path, p.failure))
	}
	return errors.Join(errs...)
}

// named says which file an error is about, where that is not plain.
func (s *Service) named(path string, err error) error {
	if !s.Several {
		return err
	}
	return InFile(path, err)
}
