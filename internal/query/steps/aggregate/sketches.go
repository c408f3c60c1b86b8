package aggregate

import (
	"math"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/axiomhq/hyperloglog"
	"github.com/cespare/xxhash/v2"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// A sketchMeter estimates the memory of sketches, which grow with their values up to a limit.
type sketchMeter struct {
	byGroup []uint32
	total   int
}

func (m *sketchMeter) add(group uint32, bytes, limit int) {
	const emptySize = 300
	size := min(max(int(m.byGroup[group]), emptySize)+bytes, limit)
	m.byGroup[group], m.total = uint32(size), m.total+size-int(m.byGroup[group])
}

func (m *sketchMeter) Size() int { return m.total + 12*cap(m.byGroup) }

// percentileSketches implements approx_percentile, with a DDSketch for each group.
type percentileSketches struct {
	sketchMeter
	fraction float64
	sketches []*ddsketch.DDSketch // nil until a group has a number
}

// usualSketchSize is that of a DDSketch whose numbers span ten powers of ten.
const usualSketchSize = 20 << 10

func (p *percentileSketches) Grow(n int) {
	p.sketches, p.byGroup = keys.GrowLen(p.sketches, n), keys.GrowLen(p.byGroup, n)
}

// sketch returns a group's sketch, to which about so many bytes will be added.
func (p *percentileSketches) sketch(group uint32, bytes int) *ddsketch.DDSketch {
	if p.sketches[group] == nil {
		p.sketches[group], _ = ddsketch.NewDefaultDDSketch(0.005) // it fails only on an accuracy out of range
	}
	p.add(group, bytes, usualSketchSize)
	return p.sketches[group]
}

func (p *percentileSketches) Add(a *record.Arena, groups []uint32, arguments []*record.Vector, _ Position) {
	eachFloat(a, groups, arguments[0], func(group uint32, number float64) {
		sketch := p.sketch(group, 8)
		limit := sketch.MaxIndexableValue()
		_ = sketch.Add(max(-limit, min(number, limit))) // it fails only beyond that limit
	})
}

func (p *percentileSketches) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*percentileSketches)
	for i, group := range groups {
		if sketch := from.sketches[otherIDs[i]]; sketch != nil {
			_ = p.sketch(group, int(from.byGroup[otherIDs[i]])).MergeWith(sketch) // all have one accuracy
		}
	}
}

func (p *percentileSketches) Result(group uint32) record.Value {
	sketch := p.sketches[group]
	if sketch == nil {
		return record.Value{}
	}
	return interpolate(p.fraction, int(sketch.GetCount()), func(rank int) float64 {
		negative, place := sketch.GetNegativeValueStore(), float64(rank)
		if place < negative.TotalCount() {
			return -sketch.Value(negative.KeyAtRank(negative.TotalCount() - 1 - place))
		}
		place -= negative.TotalCount() + sketch.GetZeroCount()
		if place < 0 {
			return 0
		}
		return sketch.Value(sketch.GetPositiveValueStore().KeyAtRank(place))
	})
}

func (p *percentileSketches) Append(dst []byte, group uint32, _ bool) []byte {
	var encoded []byte
	if sketch := p.sketches[group]; sketch != nil {
		sketch.Encode(&encoded, false)
	}
	return varint.AppendSized(dst, unchecked.String(encoded))
}

func (p *percentileSketches) Read(r *varint.Reader, group uint32) {
	p.sketches[group] = nil
	if encoded := r.Text(); encoded != "" && p.sketch(group, 4*len(encoded)).DecodeAndMergeWith([]byte(encoded)) != nil {
		r.Fail()
	}
}

// distinctSketches implements approx_count_distinct, with a HyperLogLog for each group. Its 2^16
// registers give a standard error of 0.4%.
type distinctSketches struct {
	sketchMeter
	sketches []*hyperloglog.Sketch // nil until a group has a value
}

func (d *distinctSketches) Grow(n int) {
	d.sketches, d.byGroup = keys.GrowLen(d.sketches, n), keys.GrowLen(d.byGroup, n)
}

// sketch returns a group's sketch, to which about so many bytes will be added.
func (d *distinctSketches) sketch(group uint32, bytes int) *hyperloglog.Sketch {
	if d.sketches[group] == nil {
		d.sketches[group] = hyperloglog.New16()
	}
	d.add(group, bytes, math.MaxUint16)
	return d.sketches[group]
}

func (d *distinctSketches) Add(a *record.Arena, groups []uint32, arguments []*record.Vector, _ Position) {
	groups, values := withoutEmpty(a, groups, arguments[0])
	for i, text := range keys.CanonicalTexts(a, values) {
		d.sketch(groups[i], 4).InsertHash(xxhash.Sum64String(text)) // states hold these hashes
	}
}

func (d *distinctSketches) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*distinctSketches)
	for i, group := range groups {
		if sketch := from.sketches[otherIDs[i]]; sketch != nil {
			_ = d.sketch(group, int(from.byGroup[otherIDs[i]])).Merge(sketch) // all have one precision
		}
	}
}

func (d *distinctSketches) Result(group uint32) record.Value {
	if d.sketches[group] == nil {
		return record.NewInt(0)
	}
	return record.NewInt(int64(d.sketches[group].Estimate()))
}

func (d *distinctSketches) Append(dst []byte, group uint32, _ bool) []byte {
	var encoded []byte
	if sketch := d.sketches[group]; sketch != nil {
		encoded, _ = sketch.MarshalBinary() // it fails only on a precision out of range
	}
	return varint.AppendSized(dst, unchecked.String(encoded))
}

func (d *distinctSketches) Read(r *varint.Reader, group uint32) {
	d.sketches[group] = nil
	if encoded := r.Text(); encoded != "" && d.sketch(group, len(encoded)).UnmarshalBinary([]byte(encoded)) != nil {
		r.Fail()
	}
}
