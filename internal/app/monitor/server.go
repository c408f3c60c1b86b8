// Package monitor serves the metrics, the health and the status page of a process's pipelines over HTTP.
package monitor

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/job"
)

// A Server answers from before any job has started, so that a process that waits for a
// server counts as alive and not ready. Show, Fail and Remove do nothing on a nil Server.
type Server struct {
	http         http.Server
	stopSampling context.CancelFunc

	mu        sync.Mutex
	pipelines map[string]pipeline
}

// A pipeline has a program, a failure, or both.
type pipeline struct {
	name    string
	program *job.Program
	failure error
	samples *samples
}

func (p pipeline) status() (s job.Status) {
	if p.program == nil {
		s.Name = p.name
		s.Stop(p.failure.Error())
		return s
	}
	s = p.program.Status()
	if p.failure != nil {
		s.Stop(p.program.Mask(p.failure.Error()))
	}
	return s
}

// Start listens at a HOST:PORT.
func Start(address string, log *zap.Logger) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --http", err)
	}
	s := &Server{pipelines: map[string]pipeline{}}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", s.ready)
	routes.Handle("GET /", s.page(listener.Addr().(*net.TCPAddr).IP.IsLoopback()))
	var ctx context.Context
	ctx, s.stopSampling = context.WithCancel(context.Background())
	go s.sample(ctx)
	s.http = http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, ErrorLog: zap.NewStdLog(log)}
	go func() { _ = s.http.Serve(listener) }()
	url := "http://" + listener.Addr().String()
	log.Info("serving HTTP", zap.String("page", url+"/"), zap.String("metrics", url+"/metrics"))
	return s, nil
}

// Show adds a pipeline, in place of any with the same name. Call it before the program runs.
func (s *Server) Show(program *job.Program) error {
	if s == nil {
		return nil
	}
	if err := program.Observe(); err != nil {
		return err
	}
	first := program.Snapshot()
	added := pipeline{name: first.Name, program: program, samples: new(samples)}
	added.samples.add(first, time.Now())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipelines[added.name] = added
	return nil
}

// Fail says that a pipeline has stopped with an error, or could not be compiled. Show clears that.
func (s *Server) Fail(name string, cause error) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	failed := s.pipelines[name]
	failed.name, failed.failure = name, cause
	s.pipelines[name] = failed
}

// Remove forgets a pipeline.
func (s *Server) Remove(name string) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pipelines, name)
}

// all returns the pipelines in the order of their names.
func (s *Server) all() []pipeline {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.pipelines), func(a, b pipeline) int { return strings.Compare(a.name, b.name) })
}

// Close stops the server at once.
func (s *Server) Close() error {
	s.stopSampling()
	return s.http.Close()
}

// ready names no more than the metrics do, since it answers whatever the request's Host is.
func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	var reasons []string
	pipelines := s.all()
	if len(pipelines) == 0 {
		reasons = append(reasons, string(job.IsStarting))
	}
	for _, p := range pipelines {
		for _, problem := range p.status().Problems {
			if problem.Condition.Unready() {
				reasons = append(reasons, strings.TrimSpace(fmt.Sprintf("%s: %s %s", p.name, problem.Condition, problem.Stage)))
			}
		}
	}
	if reasons != nil {
		http.Error(w, strings.Join(reasons, "\n"), http.StatusServiceUnavailable)
	} else {
		fmt.Fprintln(w, "ok")
	}
}
