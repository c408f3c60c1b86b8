package steps

import (
	"math/bits"
	"slices"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/query/record"
)

// maxCodes limits the combinations of codes for which a step keeps a table.
const maxCodes = 1 << 17

// A codeSet says what the codes of a column stand for: the entries of a dictionary or, without
// one, the booleans or small whole numbers that they are.
type codeSet struct {
	dictionary *record.Vector
	kind       record.Kind
	size       int
}

// codesOf returns a code for each row of a column, if that takes no hashing. Rows with one code
// have one key.
func codesOf(a *record.Arena, column record.Column, rows []uint32) ([]uint32, codeSet) {
	if codes, dictionary := a.Codes(column, rows); dictionary != nil {
		return codes, codeSet{dictionary: dictionary, size: dictionary.Len}
	}
	decoded, ok := record.AsTyped(column).Column.(*record.Decoded)
	if !ok || decoded.Values.Misfit != nil || decoded.Values.Kind != record.Bool && decoded.Values.Kind != record.Decimal {
		return nil, codeSet{}
	}
	v, codes, all := decoded.Vector(a, rows), a.Rows.Take(len(rows)), int64(1)
	for i, truth := range v.Bools {
		codes[i] = uint32(record.Bit(truth))
	}
	for i, number := range v.Ints {
		codes[i], all = uint32(number), all|number
	}
	if uint64(all) >= maxCodes || len(v.Scales) > 0 && (v.Scales[0] != 0 || !simd.AllEqual(v.Scales)) {
		return nil, codeSet{}
	}
	return codes, codeSet{kind: v.Kind, size: 1 << bits.Len64(uint64(all))}
}

// combineCodes returns one code for each row from those of several columns, and how many there can
// be. It returns nil if a column has none or there would be too many.
func combineCodes(a *record.Arena, columns []record.Column, rows []uint32) (combined []uint32, sets []codeSet, count int) {
	count = 1
	for c, column := range columns {
		codes, set := codesOf(a, column, rows)
		if set.size == 0 || count*set.size > maxCodes {
			return nil, nil, 0
		}
		if c > 0 {
			earlier := combined
			combined = a.Rows.Take(len(rows))
			for i, code := range codes {
				combined[i] = earlier[i] + code*uint32(count)
			}
		} else {
			combined = codes
		}
		sets, count = append(sets, set), count*set.size
	}
	if len(columns) == 0 {
		combined = a.Rows.Take(len(rows))
		clear(combined)
	}
	return combined, sets, count
}

// withoutRepeats leaves out the rows whose codes show that an earlier row has the same key.
func withoutRepeats(a *record.Arena, columns []record.Column, rows []uint32) []uint32 {
	codes, _, count := combineCodes(a, columns, rows)
	if codes == nil || count > 4*len(rows) {
		return rows
	}
	seen, firsts, n := a.Bytes.Take(count), a.Rows.Take(len(rows)), 0
	clear(seen)
	for i, code := range codes {
		// There is no branch here, because the processor could not predict it.
		firsts[n] = rows[i]
		n, seen[code] = n+int(1-seen[code]), 1
	}
	return slices.Clip(firsts[:n])
}
