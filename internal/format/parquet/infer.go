package parquet

import (
	"slices"

	"github.com/streamer/streamer/internal/query/record"
)

const (
	// spareScale is the scale for a decimal column whose later values may have more places.
	spareScale = 9
	// enoughValues is how many values with the same scale are taken as proof that the column
	// has no other.
	enoughValues = 100
)

// Infer returns the type for a column that starts with these values, none of
// which is null. complete says that no others follow.
func Infer(values []record.Value, complete bool) Type {
	has := func(kinds ...record.Kind) bool {
		return slices.ContainsFunc(values, func(v record.Value) bool { return slices.Contains(kinds, v.Kind()) })
	}
	var candidates []Type
	switch {
	case has(record.JSON, record.List):
		return Type{Kind: JSON}
	case len(values) == 0 || has(record.Cell):
	case has(record.Bool):
		candidates = []Type{{Kind: Bool}}
	case has(record.Time):
		candidates = []Type{{Kind: Micros}, {Kind: Nanos}}
	case has(record.Float):
		candidates = []Type{{Kind: Double}, {Kind: Decimal, Precision: widestDecimal, Scale: narrowDecimal}}
	case !has(record.Text):
		candidates = exactTypes(values, complete)
	}
	for _, candidate := range candidates {
		encode, room := encoderFor(candidate), make([]byte, 0, 16)
		if !slices.ContainsFunc(values, func(v record.Value) bool { _, ok := encode(room, v); return !ok }) {
			return candidate
		}
	}
	return Type{Kind: String}
}

// exactTypes returns the types to try for exact numbers, best first.
func exactTypes(values []record.Value, complete bool) []Type {
	least, most := values[0].Scale(), 0
	for _, v := range values {
		least, most = min(least, v.Scale()), max(most, v.Scale())
	}
	decimal := func(scale int) Type {
		return Type{Kind: Decimal, Precision: widestDecimal, Scale: min(scale, widestDecimal)}
	}
	switch {
	case most == 0:
		return []Type{{Kind: Int64}, decimal(0)}
	case least == most && (complete || len(values) >= enoughValues):
		return []Type{decimal(most)}
	case most > spareScale: // floats that were written as text
		return []Type{{Kind: Double}, decimal(max(most, narrowDecimal)), decimal(most)}
	case complete:
		return []Type{decimal(most)}
	}
	return []Type{decimal(spareScale), decimal(most)}
}
