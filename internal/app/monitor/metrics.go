package monitor

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/streamer/streamer/internal/app/job"
)

// A collector reads the jobs' own counters when it is scraped, so metrics cost
// nothing on the data path.
type collector struct{ program *job.Program }

// Describe describes nothing, because the labels depend on the pipeline's stages.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	snapshot := c.program.Snapshot()
	labels := prometheus.Labels{"pipeline": snapshot.Name}
	add := func(name, help string, value float64) {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("streamer_"+name, help, nil, labels), kind, value)
	}
	add("records_in_total", "Records read, bad ones too.", float64(snapshot.In))
	add("rejected_records_total", "Bad records.", float64(snapshot.Rejected))
	add("failed_files_total", "Files that could not be read to their end.", float64(snapshot.FailedFiles))
	add("checkpoints_total", "Checkpoints committed.", float64(snapshot.Checkpoints))
	add("checkpoint_duration_seconds", "How long the last checkpoint took.", snapshot.CheckpointTook.Seconds())
	add("checkpoint_age_seconds", "Time since the last checkpoint. It grows while there is no input.", age(snapshot.LastCheckpoint))

	for _, stage := range snapshot.Stages {
		labels["stage"] = strings.ToValidUTF8(stage.ID, "?")
		add("stage_records_total", "Records that a stage has read, passed on or written.", float64(stage.Records))
		isInput, isOutput := stage.Role == job.Input, stage.Role == job.Output || stage.Role == job.Rejects
		if isInput {
			add("missed_messages_total", "Messages that a stream removed before they were read.", float64(stage.Missed))
			add("suspected_faults_total", "Losses and repeats of input that are suspected and cannot be prevented.", float64(stage.Suspected))
			add("backlog_bytes", "Bytes found and not yet read.", float64(stage.Backlog))
			add("backlog_age_seconds", "Time since the oldest unread input was found.", age(stage.BacklogSince))
		}
		if isOutput {
			add("output_blocked_seconds_total", "Time spent writing to and committing an output.", stage.Busy.Seconds())
			add("rescued_values_total", "Values that fit no column of an output, and are kept in _rescued.", float64(stage.Rescued))
		}
		if stage.Kind == "agg" || stage.Kind == "top" {
			add("revisions_total", "Results that late records have changed after they were written.", float64(stage.Revised))
		}
		if isInput || isOutput {
			add("stage_bytes_total", "Bytes that an input has read or an output has written.", float64(stage.Bytes))
			add("stage_files_total", "Files that an input has read or an output has written.", float64(stage.Files))
			up := 1.0
			if stage.Down {
				up = 0
			}
			add("stage_up", "1 unless a stage cannot reach its server.", up)
		}
	}
}

// age returns the seconds since a moment, or 0 for the zero time.
func age(moment time.Time) float64 {
	if moment.IsZero() {
		return 0
	}
	return time.Since(moment).Seconds()
}
