package parquet

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A leaf is a column that a file stores: a scalar field, or a scalar inside a nested one.
type leaf struct {
	types.Type
	physical format.Type
	path     []string
	// defined is the level of a value that is not null and is the last in all its lists.
	defined level
}

// A level is the place of a value in its row, as Parquet defines it.
type level struct{ repetition, definition uint8 }

// hasTexts reports whether the leaf's scalars are texts rather than words.
func (l *leaf) hasTexts() bool {
	return l.physical == format.ByteArray || l.physical == format.FixedLenByteArray
}

// A storedScalar is a value that is ready to be stored. A float's word has the bits of a float64. A
// wide decimal's text is its two's complement in 8 or 16 bytes, the most significant first.
type storedScalar struct {
	word int64
	text string
}

// scalars are values of one leaf, without nulls. Only one of the slices is used.
type scalars struct {
	words []int64
	texts []string
}

func (s scalars) len() int { return len(s.words) + len(s.texts) }

// size returns about how many bytes the values take.
func (s scalars) size() int {
	size := 8 * len(s.words)
	for _, text := range s.texts {
		size += 4 + len(text)
	}
	return size
}

func (s scalars) slice(from, to int) scalars {
	if s.texts != nil {
		return scalars{texts: s.texts[from:to]}
	}
	return scalars{words: s.words[from:to]}
}

// newScalars returns room for n values.
func (l *leaf) newScalars(a *record.Arena, n int) scalars {
	if l.hasTexts() {
		return scalars{texts: a.Texts.Take(n)}
	}
	return scalars{words: a.Ints.Take(n)}
}

func (s scalars) set(i int, value storedScalar) {
	if s.texts != nil {
		s.texts[i] = value.text
	} else {
		s.words[i] = value.word
	}
}

// copyFrom sets the values from an index on to some of other's, and returns their number.
func (s scalars) copyFrom(at int, other scalars, from, to int) int {
	switch {
	case from == to:
		return 0
	case s.texts != nil:
		return copy(s.texts[at:], other.texts[from:to])
	}
	return copy(s.words[at:], other.words[from:to])
}

func (s scalars) pick(a *record.Arena, indexes []uint32) scalars {
	return scalars{record.Pick(&a.Ints, s.words, indexes), record.Pick(&a.Texts, s.texts, indexes)}
}

// A leafRows is some rows of a leaf.
type leafRows struct {
	scalars
	// These have a level for each value or null. definitions may be empty if nothing is null and
	// nothing repeats, and repetitions is empty if nothing repeats.
	definitions, repetitions []byte
}

// appendPlain writes values in Parquet's plain encoding, except that a boolean takes a byte.
func (l *leaf) appendPlain(dst []byte, values scalars) []byte {
	switch l.physical {
	case format.ByteArray:
		return appendTexts(dst, values.texts)
	case format.FixedLenByteArray:
		for _, text := range values.texts {
			if len(text) == 8 {
				dst = binary.BigEndian.AppendUint64(dst, uint64(int8(text[0])>>7))
			}
			dst = unchecked.Append(dst, text)
		}
	case format.Boolean:
		for _, word := range values.words {
			dst = append(dst, byte(word))
		}
	case format.Int32:
		for _, word := range values.words {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(word))
		}
	case format.Float:
		for _, word := range values.words {
			dst = binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(math.Float64frombits(uint64(word)))))
		}
	default:
		return appendWords(dst, values.words)
	}
	return dst
}

func appendTexts(dst []byte, texts []string) []byte {
	for _, text := range texts {
		dst = unchecked.Append(binary.LittleEndian.AppendUint32(dst, uint32(len(text))), text)
	}
	return dst
}

func appendWords(dst []byte, words []int64) []byte {
	start := len(dst)
	dst = slices.Grow(dst, 8*len(words))[:start+8*len(words)]
	for i, word := range words {
		binary.LittleEndian.PutUint64(dst[start+8*i:], uint64(word))
	}
	return dst
}

// appendScalars writes values for a spool, from which readScalars restores them.
func appendScalars(dst []byte, values scalars) []byte {
	return appendTexts(appendWords(binary.AppendUvarint(dst, uint64(values.len())), values.words), values.texts)
}

func (l *leaf) readScalars(a *record.Arena, spooled []byte) (values scalars, rest []byte) {
	count, size := binary.Uvarint(spooled)
	spooled = spooled[size:]
	_ = spooled[:4*count] // damage must not allocate much
	if !l.hasTexts() {
		values.words = a.Ints.Take(int(count))
		for i := range values.words {
			values.words[i] = int64(binary.LittleEndian.Uint64(spooled[8*i:]))
		}
		return values, spooled[8*count:]
	}
	values.texts = a.Texts.Take(int(count))
	for i := range values.texts {
		end := 4 + int(binary.LittleEndian.Uint32(spooled))
		values.texts[i], spooled = unchecked.String(spooled[4:end]), spooled[end:]
	}
	return values, spooled
}
