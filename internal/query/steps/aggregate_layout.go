package steps

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
	"github.com/streamer/streamer/internal/state"
)

// Saved groups hold one state for each call, in order. A layout says which calls those are, so
// that the groups can still be read once results have been added or removed. It is the text of
// Agg, after countsRecords if the step counted each group's records.
const (
	// LayoutKey is where an aggregate saves the layout of its journal. Format 1 has none, and
	// then it is the Agg of that run.
	LayoutKey     = "layout"
	countsRecords = "#"
)

func (p *compiledAggregation) layout() string {
	if p.Intake.EmptiesGroups {
		return countsRecords + p.Agg
	}
	return p.Agg
}

// identifyCalls sets p.callIDs. A call is known by the text of the result that uses it, and by
// its place there. So a new result never mixes calls that have seen different records.
func (p *compiledAggregation) identifyCalls(results []expr.Named, callNames []string) {
	definitions := expr.SplitList(p.Agg)
	for _, name := range callNames {
		user := max(0, slices.IndexFunc(results, func(r expr.Named) bool { return slices.Contains(r.Fields(), name) }))
		id := strings.Join(strings.Fields(definitions[user]), "") + " "
		for slices.Contains(p.callIDs, id) {
			id += " "
		}
		p.callIDs = append(p.callIDs, id)
	}
}

// withLayout returns the aggregation as it was when groups were saved with a layout.
func (p *compiledAggregation) withLayout(layout string) (*compiledAggregation, error) {
	if layout == p.layout() {
		return p, nil
	}
	saved := &compiledAggregation{Aggregation: p.Aggregation, locale: p.locale}
	saved.Agg, saved.Intake.EmptiesGroups = strings.CutPrefix(layout, countsRecords)
	if _, err := saved.compile(); err != nil {
		return nil, fmt.Errorf("its groups were saved with other results: %w", err)
	}
	return saved, nil
}

// adopt changes a table that was read with a saved layout to that of p. New calls start empty.
func (p *compiledAggregation) adopt(g *groupTable, saved *compiledAggregation) {
	states := make([]aggregate.States, len(p.calls))
	for i, id := range p.callIDs {
		if was := slices.Index(saved.callIDs, id); was >= 0 {
			states[i] = g.states[was]
		} else {
			states[i] = p.calls[i].New(p.calls[i].fraction)
		}
	}
	g.states = states
	g.growStates(g.keys.Len())
}

// loadLayout finds out how the journal is to be read.
func (a *aggregator) loadLayout(ctx context.Context) error {
	layout, err := a.stage.Get(ctx, LayoutKey)
	if err != nil {
		return err
	}
	a.layoutSaved = layout != nil && string(layout) == a.compiled.layout()
	if layout == nil {
		layout = []byte(a.compiled.Agg)
	}
	a.saved, err = a.compiled.withLayout(string(layout))
	if err != nil {
		return fmt.Errorf("step %q: %w", a.stage.ID(), err)
	}
	return nil
}

// A page of the archive is a layout, and then groups. Each follows the number of times that it
// has been written.

func (p *compiledAggregation) appendPageHeader(dst []byte) []byte {
	return varint.AppendSized(dst, p.layout())
}

func (g *trackedTable) appendWritten(dst []byte, id uint32) []byte {
	return g.appendGroup(binary.AppendUvarint(dst, uint64(g.timesWritten(id))), id, true)
}

// readPage returns the groups of a page of the archive.
func (a *aggregator) readPage(archive *state.Archive, number int64) (*trackedTable, error) {
	page, err := archive.Get(number)
	if err != nil {
		return nil, err
	}
	r := varint.Reader{Rest: page}
	saved, err := a.compiled.withLayout(r.Text())
	if err != nil {
		return nil, fmt.Errorf("step %q: %w", a.stage.ID(), err)
	}
	g := saved.newTrackedTable()
	for len(r.Rest) > 0 {
		written := r.Uint()
		g.setWritten(g.restore(&a.arena, &r), uint32(written))
	}
	if r.Damaged {
		return nil, fmt.Errorf("the written results of step %q: %w", a.stage.ID(), checkpoint.ErrDamaged)
	}
	a.compiled.adopt(g.groupTable, saved)
	return g, nil
}
