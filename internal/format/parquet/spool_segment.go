package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
)

// A chunk of a spool has a segment for each leaf. Workers make those, so they do most of the
// encoding, and the spool is not much larger than the file.
//
// A segment is its form, the number of its levels, and the number of its values. Then come:
//
//   - pageForm: the size of its texts, its bounds as scalars, the size that the page would have
//     uncompressed, and the finished page.
//   - codedForm: the definition levels and the repetition levels, each with its size; the entries,
//     as scalars; and, unless those are all the values, the code of each in 1, 2 or 4 bytes.
//     Seal merges these small dictionaries, and gathers small segments into pages.
const (
	pageForm = iota
	codedForm
)

const (
	// fewValues are not worth looking for repeats in.
	fewValues = 32
	// Among sampleValues, a leaf with up to 50,000 distinct values nearly always repeats two.
	sampleValues = 1024
	// longValues is a mean size at which even a few values are worth a page of their own.
	longValues = 512
	// trustedChunks is how many chunks are taken to be like one that had few repeats.
	trustedChunks = 15
)

// A segmentWriter is one worker's memory for writing segments.
type segmentWriter struct {
	arena      record.Arena
	dictionary dictionary
	pages      pageWriter
	trends     map[*leaf]trend
}

// A trend says that a leaf's last chunk had too few repeats to pay for the search, or was unique.
type trend struct {
	unique bool
	left   int // how many more chunks it holds for
}

func (w *segmentWriter) append(dst []byte, l *leaf, rows *leafRows, codec compress.Codec) []byte {
	w.arena.Reset()
	values := rows.len()
	count := max(values, len(rows.definitions))
	entries, codes, unique := w.encode(l, rows.scalars)
	if unique {
		return w.appendPage(appendSegmentHeader(dst, pageForm, count, values), l, rows, count, codec)
	}
	return appendCodedForm(appendSegmentHeader(dst, codedForm, count, values), rows, entries, codes)
}

func appendSegmentHeader(dst []byte, form byte, count, values int) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(append(dst, form), uint64(count)), uint64(values))
}

// appendCodedForm appends what follows the header. It uses only the levels of rows.
func appendCodedForm(dst []byte, rows *leafRows, entries scalars, codes []uint32) []byte {
	dst = appendScalars(varint.AppendSized(varint.AppendSized(dst, rows.definitions), rows.repetitions), entries)
	if entries.len() >= len(codes) {
		return dst
	}
	width, start := codeWidth(entries.len()), len(dst)
	dst = slices.Grow(dst, width*len(codes)+4)[:start+width*len(codes)+4]
	for i, code := range codes {
		binary.LittleEndian.PutUint32(dst[start+i*width:], code)
	}
	return dst[:start+width*len(codes)]
}

func codeWidth(entries int) int {
	return 1 + record.Bit(entries > 1<<8) + 2*record.Bit(entries > 1<<16)
}

var bothBools = scalars{words: []int64{0, 1}}

// encode is findRepeats, but spares the search where it can. The entries may then repeat.
func (w *segmentWriter) encode(l *leaf, values scalars) (entries scalars, codes []uint32, unique bool) {
	n := values.len()
	if l.physical == format.Boolean && n >= fewValues {
		codes = w.arena.Rows.Take(n)
		for i, word := range values.words {
			codes[i] = uint32(word)
		}
		return bothBools, codes, false
	}
	known := w.trends[l]
	if known.left > 0 && n >= sampleValues/4 {
		w.trends[l] = trend{known.unique, known.left - 1}
		return values, nil, known.unique
	}
	entries, codes, unique = w.findRepeats(values)
	if n >= sampleValues/4 && entries.len() > n*2/3 {
		if w.trends == nil || len(w.trends) > maxParts { // each layout has leaves of its own
			w.trends = map[*leaf]trend{}
		}
		w.trends[l] = trend{unique, trustedChunks}
	}
	return entries, codes, unique
}

// findRepeats returns the distinct values, and the code of each value among those. It stops, and
// reports so, if the first are unique enough that a dictionary would not pay.
func (w *segmentWriter) findRepeats(values scalars) (entries scalars, codes []uint32, unique bool) {
	n := values.len()
	if n < fewValues && values.size() <= n*longValues {
		return values, nil, false
	}
	w.dictionary.reset()
	sample := values.slice(0, min(n, sampleValues))
	if sample.size() > sample.len()*64<<10 { // a dictionary would only copy these
		return values, nil, true
	}
	codes, firsts := w.dictionary.add(&w.arena, sample)
	if len(firsts)+1 >= sampleValues || len(firsts) == n && sample.size() > n*longValues {
		return values, nil, true
	}
	moreCodes, moreFirsts := w.dictionary.add(&w.arena, values.slice(sample.len(), n))
	firsts = append(w.arena.Rows.Take(len(firsts) + len(moreFirsts))[:0], firsts...)
	for _, i := range moreFirsts {
		firsts = append(firsts, i+uint32(sample.len()))
	}
	return values.pick(&w.arena, firsts), append(append(w.arena.Rows.Take(n)[:0], codes...), moreCodes...), false
}

func (w *segmentWriter) appendPage(dst []byte, l *leaf, rows *leafRows, count int, codec compress.Codec) []byte {
	w.pages.start(l, rows, count)
	levels := len(w.pages.content)
	w.pages.content = l.appendPlain(slices.Grow(w.pages.content, rows.size()), rows.scalars)
	textSize := len(w.pages.content) - levels - 4*rows.len()
	dst = appendScalars(binary.AppendVarint(dst, int64(textSize)), l.bounds(rows.scalars))
	sizeAt := len(dst)
	dst, uncompressed := w.pages.finish(append(dst, 0, 0, 0, 0), dataPageHeader(format.Plain, count, rows.len()), codec)
	binary.LittleEndian.PutUint32(dst[sizeAt:], uint32(uncompressed))
	return dst
}

// A segment is a parsed segment of a spool.
type segment struct {
	count, values int
	// entries are those of the coded form, or the bounds of a page.
	entries                  scalars
	codes                    []uint32
	definitions, repetitions []byte

	page                   []byte // nil in the coded form
	uncompressed, textSize int
}

// readSegment panics if the segment is damaged.
func (l *leaf) readSegment(a *record.Arena, spooled []byte) (s segment) {
	r := varint.Reader{Rest: spooled[1:]}
	s.count, s.values = int(r.Uint()), int(r.Uint())
	if spooled[0] == pageForm {
		s.textSize = int(r.Int())
		s.entries, spooled = l.readScalars(a, r.Rest)
		s.uncompressed, s.page = int(binary.LittleEndian.Uint32(spooled)), spooled[4:]
		return s
	}
	s.definitions, s.repetitions = r.Bytes(), r.Bytes()
	s.entries, spooled = l.readScalars(a, r.Rest)
	if s.entries.len() == s.values {
		s.codes = a.Sequence(s.values)
		return s
	}
	width := codeWidth(s.entries.len())
	spooled, s.codes = spooled[:width*s.values], a.Rows.Take(s.values)
	switch width {
	case 1:
		for i, code := range spooled {
			s.codes[i] = uint32(code)
		}
	case 2:
		for i := range s.codes {
			s.codes[i] = uint32(binary.LittleEndian.Uint16(spooled[2*i:]))
		}
	default:
		for i := range s.codes {
			s.codes[i] = binary.LittleEndian.Uint32(spooled[4*i:])
		}
	}
	return s
}

// readFirstSegment reads a column of a spool of format 1. There each value is the byte 0 for
// null, or 1 and then a text with its size in four bytes, a wide decimal in 16, or a word.
func (l *leaf) readFirstSegment(a *record.Arena, spooled []byte) (s segment) {
	for len(spooled) > 0 {
		defined, size := spooled[0], 8
		s.definitions, spooled = append(s.definitions, defined), spooled[1:]
		switch {
		case defined == 0:
			continue
		case l.physical == format.ByteArray:
			size, spooled = int(binary.LittleEndian.Uint32(spooled)), spooled[4:]
		case l.physical == format.FixedLenByteArray:
			size = 16
		}
		if l.hasTexts() {
			s.entries.texts = append(s.entries.texts, string(spooled[:size]))
		} else {
			s.entries.words = append(s.entries.words, int64(binary.LittleEndian.Uint64(spooled)))
		}
		spooled = spooled[size:]
	}
	s.count, s.values, s.codes = len(s.definitions), s.entries.len(), a.Sequence(s.entries.len())
	return s
}
