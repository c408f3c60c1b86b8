package monitor

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/streamer/streamer/internal/job"
)

// A Worker runs one job after another, for a cluster.
type Worker interface {
	Summary() job.Summary
	Unreachable() []string
}

type namedWorker struct {
	Worker
	pipeline string
}

// WatchWorker has the server report on a worker that has joined its cluster.
func (s *Server) WatchWorker(pipeline string, w Worker) { s.worker.Store(&namedWorker{w, pipeline}) }

// A workerCollector has the counters that add up over a worker's jobs.
type workerCollector struct{ worker *atomic.Pointer[namedWorker] }

// Describe describes nothing, as the metrics appear only with the worker.
func (workerCollector) Describe(chan<- *prometheus.Desc) {}

func (c workerCollector) Collect(metrics chan<- prometheus.Metric) {
	w := c.worker.Load()
	if w == nil {
		return
	}
	add := func(name, help string, value int64) {
		description := prometheus.NewDesc("streamer_"+name, help, nil, prometheus.Labels{"pipeline": w.pipeline})
		metrics <- prometheus.MustNewConstMetric(description, prometheus.CounterValue, float64(value))
	}
	summary := w.Summary()
	add("records_in_total", "Records read, bad ones too.", summary.In)
	add("rejected_records_total", "Bad records.", summary.Rejected)
	add("failed_files_total", "Files that could not be read to their end.", summary.FailedFiles)
	add("worker_records_out_total", "Records that a worker's last step has passed on.", summary.Out)
	add("worker_bytes_total", "Bytes that a worker has read.", summary.Bytes)
}
