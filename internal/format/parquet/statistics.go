package parquet

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// longestBound is the size beyond which a text is truncated in statistics, which stay in memory
// until the file ends.
const longestBound = 1024

// bounds returns a lower and an upper bound of values, or none if there are no values. They share
// no memory with those. If a float is NaN, both bounds are.
func (l *leaf) bounds(values scalars) scalars {
	switch words := values.words; {
	case values.len() == 0:
		return scalars{}
	case l.physical == format.ByteArray:
		least, most := textBounds(values.texts)
		return scalars{texts: []string{string(lowerBound(unchecked.Bytes(least))), string(upperBound(unchecked.Bytes(most)))}}
	case l.physical == format.FixedLenByteArray:
		return scalars{texts: []string{strings.Clone(slices.MinFunc(values.texts, compareWide)), strings.Clone(slices.MaxFunc(values.texts, compareWide))}}
	case l.physical == format.Float || l.physical == format.Double:
		least, most := math.Inf(1), math.Inf(-1)
		for _, word := range words {
			if f := math.Float64frombits(uint64(word)); !(f >= least && f <= most) {
				least, most = min(least, f), max(most, f)
			}
		}
		if least == 0 { // Parquet asks that a zero bound include both zeros
			least = math.Copysign(0, -1)
		}
		if most == 0 {
			most = math.Copysign(0, 1)
		}
		return scalars{words: []int64{int64(math.Float64bits(least)), int64(math.Float64bits(most))}}
	case l.Kind == types.Uint64:
		unsigned := func(a, b int64) int { return cmp.Compare(uint64(a), uint64(b)) }
		return scalars{words: []int64{slices.MinFunc(words, unsigned), slices.MaxFunc(words, unsigned)}}
	default:
		return scalars{words: []int64{slices.Min(words), slices.Max(words)}}
	}
}

// textBounds compares only the first eight bytes of most texts.
func textBounds(texts []string) (least, most string) {
	least, most = texts[0], texts[0]
	low, high := record.HeadOf(least), record.HeadOf(most)
	for _, text := range texts {
		head := record.HeadOf(text)
		if head <= low && text < least {
			least, low = text, head
		}
		if head >= high && text > most {
			most, high = text, head
		}
	}
	return least, most
}

func compareWide(a, b string) int {
	halves := func(text string) (high int64, low uint64) {
		high, low = int64(record.HeadOf(text)), record.HeadOf(text[len(text)-8:])
		if len(text) == 8 {
			high >>= 63
		}
		return high, low
	}
	aHigh, aLow := halves(a)
	bHigh, bLow := halves(b)
	return cmp.Or(cmp.Compare(aHigh, bHigh), cmp.Compare(aLow, bLow))
}

// widenLimits makes the bounds of a column chunk include more values.
func (c *chunkWriter) widenLimits(values scalars) {
	more := c.bounds(values)
	c.limits = c.bounds(scalars{append(more.words, c.limits.words...), append(more.texts, c.limits.texts...)})
}

// statistics leaves the bounds out if there is a NaN, because readers disagree on where that sorts.
func (l *leaf) statistics(bounds scalars, nulls int) format.Statistics {
	statistics := format.Statistics{NullCount: int64(nulls)}
	isFloat := l.physical == format.Float || l.physical == format.Double
	switch {
	case bounds.len() == 0 || isFloat && math.IsNaN(math.Float64frombits(uint64(bounds.words[0]))):
	case l.physical == format.ByteArray:
		statistics.MinValue, statistics.MaxValue = []byte(bounds.texts[0]), []byte(bounds.texts[1])
	default:
		statistics.MinValue, statistics.MaxValue = l.appendPlain(nil, bounds.slice(0, 1)), l.appendPlain(nil, bounds.slice(1, 2))
	}
	return statistics
}

// lowerBound returns a prefix of text, which is UTF-8 if text is.
func lowerBound(text []byte) []byte {
	end := min(len(text), longestBound)
	for end < len(text) && end > longestBound-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// upperBound returns a short text that is not less than text, if there is one.
func upperBound(text []byte) []byte {
	if len(text) <= longestBound {
		return text
	}
	for prefix := lowerBound(text); len(prefix) > 0; {
		last, size := utf8.DecodeLastRune(prefix)
		prefix = prefix[: len(prefix)-size : len(prefix)-size]
		if last != utf8.RuneError && utf8.ValidRune(last+1) {
			return utf8.AppendRune(prefix, last+1)
		}
	}
	return text
}
