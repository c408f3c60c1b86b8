package iceberg

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/murmur3"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/table"
)

const (
	firstPartitionID = 1000
	identity         = "identity"
)

type partitionSpec struct {
	ID     int              `json:"spec-id"`
	Fields []partitionField `json:"fields"`
}

type partitionField struct {
	SourceID  int    `json:"source-id"`
	ID        int    `json:"field-id"`
	Name      string `json:"name"`
	Transform string `json:"transform"`
}

// A partitioning is a spec, with what its fields mean in a table.
type partitioning struct {
	partitionSpec
	levels []table.PartitionField
	// unwritable, unless nil, says why no files can be made for it.
	unwritable error
}

func (m *metadata) partitioning(specID int) (partitioning, error) {
	i := slices.IndexFunc(m.Specs, func(s partitionSpec) bool { return s.ID == specID })
	if i < 0 {
		return partitioning{}, fmt.Errorf("the table's metadata lacks the partition spec %d", specID)
	}
	p := partitioning{partitionSpec: m.Specs[i]}
	for _, f := range p.Fields {
		source := findField(m.schema().Fields, f.SourceID)
		for i := len(m.Schemas) - 1; source == nil && i >= 0; i-- { // an older spec may use a dropped column
			source = findField(m.Schemas[i].Fields, f.SourceID)
		}
		if source == nil {
			source = &field{Type: fieldType{name: "int"}}
		}
		from, writable := primitive(source.Type.name)
		level := table.PartitionField{Name: f.Name, Type: from}
		if !slices.ContainsFunc(m.schema().Fields, func(top field) bool { return top.ID == f.SourceID }) {
			p.unwritable = fmt.Errorf("its partition field %q is not made from a top-level column, which streamer does not implement", f.Name)
		} else if writable { // the values of other types are read from the files
			level.Source = source.Name
		}
		if f.Transform != identity {
			level.Transform, level.Type = transform(f.Transform, from)
			if level.Transform == nil {
				level.Source = ""
				p.unwritable = fmt.Errorf("its partition field %q has the transform %q, which streamer does not implement", f.Name, f.Transform)
			}
		}
		p.levels = append(p.levels, level)
	}
	return p, nil
}

// transform returns the function for a transform of a type, or nil, and the type of its results.
func transform(name string, from types.Type) (func(record.Value) record.Value, types.Type) {
	name, argument, _ := strings.Cut(strings.TrimSuffix(name, "]"), "[")
	n, _ := strconv.ParseInt(argument, 10, 32)
	whole := types.Of(types.Int32)
	switch {
	case name == "void":
		return func(record.Value) record.Value { return record.Value{} }, from
	case name == "year":
		return func(v record.Value) record.Value { return record.NewInt(int64(v.Time().Year() - 1970)) }, whole
	case name == "month":
		return func(v record.Value) record.Value {
			year, month, _ := v.Time().Date()
			return record.NewInt(int64(12*(year-1970) + int(month) - 1))
		}, whole
	case name == "day":
		return func(v record.Value) record.Value { return record.NewDate(floorDiv(v.Micros(), microsPerDay)) }, types.Of(types.Date)
	case name == "hour":
		return func(v record.Value) record.Value { return record.NewInt(floorDiv(v.Micros(), microsPerHour)) }, whole
	case name == "bucket" && n > 0:
		return func(v record.Value) record.Value { return record.NewInt(int64(hash(v, from)&math.MaxInt32) % n) }, whole
	case name == "truncate" && n > 0:
		return func(v record.Value) record.Value { return truncate(v, from, n) }, from
	}
	return nil, from
}

// hash is the one that the specification fixes for buckets.
func hash(v record.Value, t types.Type) uint32 {
	switch {
	case t.Kind == types.String || t.Kind == types.Bytes:
		return murmur3.StringSum32(v.String())
	case t.Kind == types.Decimal && v.IsNumber():
		return murmur3.Sum32(twosComplement(unscaled(v, t)))
	}
	n, _ := integer(v, t)
	return murmur3.Sum32(binary.LittleEndian.AppendUint64(make([]byte, 0, 8), uint64(n)))
}

func truncate(v record.Value, t types.Type, width int64) record.Value {
	switch {
	case t.Kind == types.Bytes:
		text := v.String()
		return record.NewText(text[:min(int(width), len(text))], 0)
	case t.Kind == types.String:
		text := v.String()
		for at := range text {
			if width--; width < 0 {
				return record.NewText(text[:at], 0)
			}
		}
		return record.NewText(text, 0)
	case t.Kind == types.Decimal && v.IsNumber():
		digits := unscaled(v, t)
		return table.NewDecimal(digits.Sub(digits, new(big.Int).Mod(digits, big.NewInt(width))), t.Scale)
	}
	n, _ := integer(v, t)
	n -= floorMod(n, width)
	if t.Kind == types.Int32 { // the lowest values wrap around, as they do in every engine
		n = int64(int32(n))
	}
	return record.NewInt(n)
}

// values returns the partition of a file.
func (p partitioning) values(f *dataFile) []table.Value {
	values := make([]table.Value, len(p.levels))
	for i := range min(len(values), len(f.Partition)) {
		values[i].Value = fromAvro(f.Partition[i], p.levels[i].Type)
	}
	return values
}

// summarize returns the range of each field among some entries, by which readers skip a
// manifest. It returns nil if a value cannot be a bound, since no bound would mean no values.
func (p partitioning) summarize(entries []entry) *[]fieldSummary {
	summaries := make([]fieldSummary, len(p.levels))
	for i, level := range p.levels {
		var lowest, highest record.Value
		for e := range entries {
			v := fromAvro(entries[e].File.Partition[i], level.Type)
			if v.IsNull() {
				summaries[i].ContainsNull = true
				continue
			}
			if _, ok := encodeBound(v, level.Type, true); !ok {
				return nil
			}
			if lowest.IsNull() || compare(v, lowest) < 0 {
				lowest = v
			}
			if highest.IsNull() || compare(v, highest) > 0 {
				highest = v
			}
		}
		summaries[i].ContainsNaN = new(false)
		if lower, ok := encodeBound(lowest, level.Type, true); ok {
			upper, _ := encodeBound(highest, level.Type, false)
			summaries[i].Lower, summaries[i].Upper = &lower, &upper
		}
	}
	return &summaries
}
