package encode

import (
	"slices"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format/parquet"
)

// A rescueLog reports an output's rescued values.
type rescueLog struct {
	paths  []string
	warned int // how many of them
}

// maxWarnings limits the paths that one run warns of.
const maxWarnings = 20

func (l *rescueLog) add(stage *flow.Stage, drift parquet.Drift) {
	stage.Stats.Rescued.Add(int64(drift.Rescued))
	for _, path := range drift.Paths {
		if len(l.paths) < maxWarnings && !slices.Contains(l.paths, path) {
			l.paths = append(l.paths, path)
		}
	}
}

// warn logs the paths that are new.
func (l *rescueLog) warn(stage *flow.Stage) {
	for _, path := range l.paths[l.warned:] {
		stage.Log().Warn("a value does not fit the output's columns, so it is kept in "+parquet.RescuedColumn, zap.String("field", path))
	}
	l.warned = len(l.paths)
}

// finish is called when the run stops.
func (l *rescueLog) finish(stage *flow.Stage) {
	l.warn(stage)
	if count := stage.Stats.Rescued.Load(); count > 0 {
		stage.Log().Warn("values were kept in "+parquet.RescuedColumn, zap.Int64("count", count))
	}
}
