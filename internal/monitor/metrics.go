package monitor

import (
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/streamer/streamer/internal/job"
)

// A collector reads the job's own counters when it is scraped, so metrics cost
// nothing on the data path.
type collector struct{ job *atomic.Pointer[job.Job] }

// Describe describes nothing, as the metrics appear only with the job.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	j := c.job.Load()
	if j == nil {
		return
	}
	labels := prometheus.Labels{"pipeline": j.Pipeline.Options().Name}
	add := func(name, help string, value float64) {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("streamer_"+name, help, nil, labels), kind, value)
	}
	stats, summary := &j.Pipeline.Stats, j.Summary()
	add("records_in_total", "Records read, bad ones too.", float64(summary.In))
	add("rejected_records_total", "Bad records.", float64(summary.Rejected))
	add("failed_files_total", "Files that could not be read to their end.", float64(summary.FailedFiles))
	add("checkpoints_total", "Checkpoints committed.", float64(stats.Checkpoints.Load()))
	add("checkpoint_duration_seconds", "How long the last checkpoint took.", seconds(stats.CheckpointTook.Load()))
	add("checkpoint_age_seconds", "Time since the last checkpoint. It grows while there is no input.", age(stats.LastCheckpoint.Load()))

	for _, stage := range j.Pipeline.Stages() {
		labels["stage"] = strings.ToValidUTF8(stage.ID(), "?")
		stats := &stage.Stats
		add("stage_records_total", "Records that a stage has read, passed on or written.", float64(stats.Records.Load()))
		source, sink := slices.Contains(j.Sources, stage), slices.Contains(j.Sinks, stage) || stage == j.Rejects
		if source {
			add("backlog_bytes", "Bytes found and not yet read.", float64(stats.Backlog.Load()))
			add("backlog_age_seconds", "Time since the oldest unread input was found.", age(stats.BacklogSince.Load()))
		}
		if sink {
			add("output_blocked_seconds_total", "Time spent writing to and committing an output.", seconds(stats.Busy.Load()))
		}
		if source || sink {
			add("stage_bytes_total", "Bytes that an input has read or an output has written.", float64(stats.Bytes.Load()))
			add("stage_files_total", "Files that an input has read or an output has written.", float64(stats.Files.Load()))
			add("stage_up", "1 unless a stage cannot reach its server.", map[bool]float64{false: 1}[stats.Down.Load()])
		}
	}
}

func seconds(nanoseconds int64) float64 { return time.Duration(nanoseconds).Seconds() }

// age is 0 for what has not happened.
func age(unixNanoseconds int64) float64 {
	if unixNanoseconds == 0 {
		return 0
	}
	return time.Since(time.Unix(0, unixNanoseconds)).Seconds()
}
