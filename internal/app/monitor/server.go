// Package monitor serves a job's metrics, health and status page over HTTP.
package monitor

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/app/job"
)

// A Server answers from before its job has started, so that a process that waits
// for a server counts as alive and not ready.
type Server struct {
	http http.Server
	// unreachable names what the process is waiting for. It is nil until it has started.
	unreachable atomic.Pointer[func() []string]
	stopPage    context.CancelFunc
}

// Start listens at a HOST:PORT.
func Start(address string, program *job.Program, log *zap.Logger) (*Server, error) {
	if err := program.Observe(); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --http", err)
	}
	s := new(Server)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{program}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", s.ready)
	var ctx context.Context
	ctx, s.stopPage = context.WithCancel(context.Background())
	routes.Handle("GET /", newPage(ctx, program, s.unready).handler(listener.Addr().(*net.TCPAddr).IP.IsLoopback()))
	s.http = http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, ErrorLog: zap.NewStdLog(log)}
	go func() { _ = s.http.Serve(listener) }()
	url := "http://" + listener.Addr().String()
	log.Info("serving HTTP", zap.String("page", url+"/"), zap.String("metrics", url+"/metrics"))
	return s, nil
}

// Started says that recovery is done. From then on the process is ready whenever
// unreachable returns nothing.
func (s *Server) Started(unreachable func() []string) { s.unreachable.Store(&unreachable) }

// Close stops the server at once.
func (s *Server) Close() error {
	s.stopPage()
	return s.http.Close()
}

func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	if reason := s.unready(); reason != "" {
		http.Error(w, reason, http.StatusServiceUnavailable)
	} else {
		fmt.Fprintln(w, "ok")
	}
}

// unready returns why the process is not ready, or "".
func (s *Server) unready() string {
	unreachable := s.unreachable.Load()
	if unreachable == nil {
		return "starting"
	} else if down := (*unreachable)(); down != nil {
		return "unreachable: " + strings.Join(down, ", ")
	}
	return ""
}
