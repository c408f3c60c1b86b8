package encode

import (
	"errors"
	"maps"
	"slices"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/types"
)

// ErrWidened ends a pipeline, before it has committed anything, whose later records need wider
// Parquet columns than the first did. If the same Encoder is given the same records again, it
// starts with those columns. See Options.Widens.
var ErrWidened = errors.New("later records need wider Parquet columns than the first")

// A widening finds the columns that would have held what a pipeline rescued.
type widening struct {
	// added has types for the fields and members that a single file could not gain.
	added map[string]types.Type
	paths map[string]bool // those that added has been looked for
	// fractions has, as in parquet.Drift, the places of whole numbers that also got others.
	fractions map[string]bool
}

func newWidening() *widening {
	return &widening{map[string]types.Type{}, map[string]bool{}, map[string]bool{}}
}

// learn looks at a block that has been written with the current layout.
func (w *widening) learn(b *outputBlock) {
	drift := b.draft.drift
	maps.Copy(w.fractions, drift.Fractions)
	if !drift.Outgrown || len(w.paths) > maxInferredColumns || !slices.ContainsFunc(drift.Paths, func(path string) bool { return !w.paths[path] }) {
		return
	}
	for _, path := range drift.Paths {
		w.paths[path] = true
	}
	rules := b.layout.parquet.columnRules
	rules.known = rules.known.clone()
	for name, t := range w.added {
		rules.known.set(name, t)
	}
	for _, column := range sampleColumns(&rules, nil, []outputBlock{*b}) {
		w.added[column.name] = column.extend(rules.known.byName[column.name], parquet.Inference{Closed: rules.closed})
	}
}

// checkWidth returns ErrWidened if wider columns would have held more. It is called at the end of
// the input.
func (c *layoutChooser) checkWidth() error {
	layout := c.layouts[format.Parquet]
	if c.widening == nil || layout == nil {
		return nil
	}
	widened, written := c.widening.added, map[string]types.Type{}
	for i, t := range layout.parquet.table.WithFloats(c.widening.fractions) {
		name := layout.parquet.table.Names[i]
		widened[name], written[name] = parquet.Declare(t, widened[name]), layout.parquet.table.Types[i]
	}
	maps.DeleteFunc(widened, func(name string, t types.Type) bool {
		widened[name] = parquet.Writable(t)
		return !widened[name].Known()
	})
	if maps.EqualFunc(widened, written, types.Type.Equal) {
		return nil
	}
	*c.widened = knownColumns{byName: widened}.clone()
	return ErrWidened
}
