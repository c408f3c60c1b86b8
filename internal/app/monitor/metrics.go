package monitor

import (
	"maps"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/streamer/streamer/internal/app/job"
)

// A collector reads the jobs' own counters when it is scraped, so metrics cost
// nothing on the data path.
type collector struct{ server *Server }

// Describe describes nothing, because the labels depend on the pipelines' stages.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	for _, p := range c.server.all() {
		s := p.status()
		own := series{metrics: metrics}.with("pipeline", s.Name)
		own.addPipeline(s)
		for _, stage := range s.Run.Stages {
			own.with("stage", stage.ID).addRun(stage)
		}
		for _, stage := range s.Stages {
			own.with("stage", stage.ID).addStage(&s, stage)
		}
	}
}

// A series sends metrics with some labels.
type series struct {
	metrics chan<- prometheus.Metric
	labels  prometheus.Labels
}

func (m series) with(label, value string) series {
	labels := prometheus.Labels{label: strings.ToValidUTF8(value, "?")}
	maps.Copy(labels, m.labels)
	return series{m.metrics, labels}
}

func (m series) add(name, help string, value float64) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	m.metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("streamer_"+name, help, nil, m.labels), kind, value)
}

func (m series) addFlag(name, help string, set bool) {
	if set {
		m.add(name, help, 1)
	} else {
		m.add(name, help, 0)
	}
}

func (m series) addPipeline(s job.Status) {
	for _, condition := range job.Conditions {
		m.with("condition", string(condition)).addFlag("condition", "1 while the pipeline is in the condition.", s.Has(condition, ""))
	}
	m.add("records_in_total", "Records read, bad ones too.", float64(s.Run.In))
	m.add("rejected_records_total", "Bad records.", float64(s.Run.Rejected))
	m.add("failed_files_total", "Files that could not be read to their end.", float64(s.Run.FailedFiles))
	m.add("checkpoints_total", "Checkpoints committed.", float64(s.Run.Checkpoints))
	m.add("checkpoint_duration_seconds", "How long the last checkpoint took.", s.Run.CheckpointTook.Seconds())
	m.add("checkpoint_age_seconds", "Time since the last checkpoint. It grows while there is no input.", age(s.LastCheckpoint))
	m.add("state_memory_bytes", "Memory that the steps' state takes.", float64(s.MemoryBytes))
	m.add("state_spilled_bytes", "State that steps have moved to disk.", float64(s.SpilledBytes))
	if s.StateBytes > 0 {
		m.add("state_stored_bytes", "Size of the state directory.", float64(s.StateBytes))
	}
	if !s.Share {
		m.add("files_needing_attention", "Files that have failed, in any run, and have not been dealt with.", float64(s.FailedFiles))
	}
}

// addRun adds what a stage has done in this process.
func (m series) addRun(stage job.StageCounts) {
	m.add("stage_records_total", "Records that a stage has read, passed on or written.", float64(stage.Records))
	if stage.Role == job.Input {
		m.add("missed_messages_total", "Messages that a stream removed before they were read.", float64(stage.Missed))
		m.add("suspected_faults_total", "Losses and repeats of input that are suspected and cannot be prevented.", float64(stage.Suspected))
		m.add("backlog_bytes", "Bytes found, and not yet taken through a checkpoint.", float64(stage.Backlog))
		m.add("backlog_age_seconds", "Time since the oldest of the backlog was found.", age(stage.BacklogSince))
	}
	if stage.Role.Writes() {
		m.add("output_blocked_seconds_total", "Time spent writing to and committing an output.", stage.Busy.Seconds())
		m.add("rescued_values_total", "Values that fit no column of an output, and are kept in _rescued.", float64(stage.Rescued))
	}
	if stage.Kind == "agg" || stage.Kind == "top" || stage.Kind == "join" {
		m.add("revisions_total", "Results that late records have changed after they were written.", float64(stage.Revised))
	}
	if stage.Role == job.Input || stage.Role.Writes() {
		m.add("stage_bytes_total", "Bytes that an input has read or an output has written.", float64(stage.Bytes))
		m.add("stage_files_total", "Files that an input has read or an output has written.", float64(stage.Files))
		m.addFlag("stage_up", "1 unless a stage cannot reach its server.", !stage.Down)
	}
}

// addStage adds how a stage stands, whichever run brought that about.
func (m series) addStage(s *job.Status, stage job.StageStatus) {
	if stage.Role != job.Step {
		m.addFlag("stage_blocked", "1 while an input or output blocks the pipeline.", s.Has(job.IsBlocked, stage.ID))
	}
	if in := stage.Input; in != nil {
		m.addFlag("input_missing", "1 while a path of an input does not exist or cannot be listed.", s.Has(job.IsMissing, stage.ID))
		m.addFlag("input_overdue", "1 while an input has had no new data for longer than expected.", s.Has(job.IsOverdue, stage.ID))
		if !in.NewestData.IsZero() {
			m.add("input_newest_data_timestamp_seconds", "When an input last had new data.", float64(in.NewestData.UnixMilli())/1000)
		}
	}
	if o := stage.Output; o != nil {
		const help = "Records of an output that have reached a phase, over all runs."
		m.with("phase", "written").add("output_records", help, float64(o.Written))
		m.with("phase", "committed").add("output_records", help, float64(o.Committed))
		m.with("phase", "visible").add("output_records", help, float64(o.Visible))
	}
	if !stage.Watermark.IsZero() {
		m.add("event_time_lag_seconds", "How far a step's event time is behind the clock.", max(0, age(stage.Watermark)))
	}
}

// age returns the seconds since a moment, or 0 for the zero time.
func age(moment time.Time) float64 {
	if moment.IsZero() {
		return 0
	}
	return time.Since(moment).Seconds()
}
