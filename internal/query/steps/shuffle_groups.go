package steps

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/state"
)

// groupFrameBytes is the size at which a frame of groups ends.
const groupFrameBytes = 128 << 10

// A Combiner aggregates records where they are read, so that a shuffle carries one partial
// result for each key and checkpoint, however hot that key is.
type Combiner struct{ compiled *compiledAggregation }

// NewCombiner returns nil for an aggregation that must see the records themselves, because its
// results depend on their order or because it screens them. A Combiner rejects no record as late.
func NewCombiner(aggregation Aggregation, locale record.Locale) (*Combiner, error) {
	p := &compiledAggregation{Aggregation: aggregation, locale: locale}
	if _, err := p.compile(); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(p.calls, func(c call) bool { return c.Ordered }) || p.Session > 0 && p.Timing.RejectLate {
		return nil, nil
	}
	return &Combiner{p}, nil
}

// ScatterGroups sends the groups of each checkpoint to the partitions of their keys. It saves no state.
func (c *Combiner) ScatterGroups(in record.Stream, stage *flow.Stage, partitions int) flow.Stream[Parcel] {
	p := c.compiled
	a := &aggregator{compiled: p, stage: stage, round: 1}
	a.partialMemory.Stage = stage
	switch { // compile has checked the options of these clocks, which never advance
	case p.Session > 0:
		a.clock, _ = state.NewSessionClock(stage, p.Session, p.Timing)
	case p.windowed():
		windows, _ := state.NewWindowClock(stage, p.Windows, p.Timing)
		a.clock, a.localDays = windows, windows.Zone != nil
	}
	added := visitBlocks(in, stage, expressionsOfInputs(p.inputs), a.newWorker)
	return flow.Pipe(added, func(_ context.Context, in *flow.Batch[none], emit func(flow.Batch[Parcel]) error) error {
		if in.Barrier == nil {
			return nil
		}
		defer a.releaseWorkers()
		return a.scatter(a.takeNewGroups(), partitions, emit)
	})
}

// scatter emits frames of groups. Such a frame has the input's format and types, and then the groups,
// each with a key of its own.
func (a *aggregator) scatter(added []newGroups, partitions int, emit func(flow.Batch[Parcel]) error) error {
	inputTypes, _ := json.Marshal(a.inputTypes.types) // types cannot fail
	header := varint.AppendSized(varint.AppendSized(nil, a.format), inputTypes)
	buffers := make([][]byte, partitions)
	send := func(p int) error {
		frame := appendFrame(nil, 0, groupsFrame, slices.Concat(header, buffers[p]))
		buffers[p] = buffers[p][:0]
		return emit(flow.Batch[Parcel]{Items: []Parcel{{p, frame}}})
	}
	if len(added) == 0 && len(a.compiled.keys) == 0 && a.format != "" {
		return send(0) // the count of no records has the input's format too
	}
	ends := map[*groupTable]uint32{}
	for _, d := range added {
		ends[d.table] = max(ends[d.table], d.to)
		a.stage.Stats.Records.Add(int64(d.to - d.from))
	}
	for table, end := range ends {
		for id := range end {
			p := a.partitionOf(table.keys.Key(id), partitions)
			buffers[p] = table.appendGroup(buffers[p], id, true)
			if len(buffers[p]) < groupFrameBytes {
				continue
			}
			if err := send(p); err != nil {
				return err
			}
		}
		for p := range buffers {
			if len(buffers[p]) == 0 {
				continue
			}
			if err := send(p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *aggregator) partitionOf(key record.Value, partitions int) int {
	if a.clock != nil {
		_, key = keys.CutPrefix(key)
	}
	a.arena.Reset()
	return partitionOf(xxhash.Sum64String(keys.Canonical(&a.arena, key)), partitions)
}

// packedGroups is the content of a frame of groups. It reaches an aggregate as the Input of a block
// without rows.
type packedGroups []byte

func (packedGroups) Origin(uint32) flow.Origin { return flow.Origin{} }
func (packedGroups) Raw(uint32) string         { return "" }

// addTo merges the groups into a worker's own.
func (g packedGroups) addTo(s *aggregateWorker, w *workspace) error {
	r, from, position := varint.Reader{Rest: g}, s.compiled.newGroupTable(), w.position
	position.Round = s.round
	s.format, s.formatPosition = string(r.Bytes()), position
	var inputTypes []types.Type
	if json.Unmarshal(r.Bytes(), &inputTypes) != nil {
		return errDamagedFrame
	}
	s.inputTypes.merge(inputTypes, len(r.Rest) > 0)
	for len(r.Rest) > 0 {
		from.readGroup(&w.Arena, &r)
	}
	if r.Damaged {
		return errDamagedFrame
	}
	ids, groupKeys := w.Sequence(from.keys.Len()), w.Values.Take(from.keys.Len())
	for _, id := range ids {
		groupKeys[id] = from.keys.Key(id)
	}
	p := s.partialFor(position.File)
	known := p.keys.Len()
	p.merge(p.addKeys(&w.Arena, groupKeys, from, ids), from, ids)
	if p.keys.Len() > known {
		p.added = append(p.added, newGroups{position, p.groupTable, uint32(known), uint32(p.keys.Len())})
	}
	return s.account()
}
