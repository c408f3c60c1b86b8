package parquet

import (
	"unicode/utf8"

	pq "github.com/parquet-go/parquet-go"
)

// longestBound is the size beyond which a text is truncated in statistics. parquet-go would
// put two copies of it in each page header and row group, and hold the latter in memory
// until the file ends.
const longestBound = 1024

// withShortBounds returns a text column whose statistics are truncated. It has no effect on
// a column with a dictionary, whose pages parquet-go makes itself.
func withShortBounds(text pq.Node) pq.Node { return pq.Leaf(shortBoundsType{text.Type()}) }

type (
	shortBoundsType   struct{ pq.Type }
	shortBoundsBuffer struct{ pq.ColumnBuffer }
	shortBoundsPage   struct{ pq.Page }
)

func (t shortBoundsType) NewColumnBuffer(column, size int) pq.ColumnBuffer {
	return shortBoundsBuffer{t.Type.NewColumnBuffer(column, size)}
}

func (b shortBoundsBuffer) Page() pq.Page { return shortBoundsPage{b.ColumnBuffer.Page()} }

func (p shortBoundsPage) Bounds() (least, most pq.Value, ok bool) {
	least, most, ok = p.Page.Bounds()
	if !ok {
		return least, most, false
	}
	return pq.ByteArrayValue(lowerBound(least.ByteArray())), pq.ByteArrayValue(upperBound(most.ByteArray())), true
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
