package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"
)

// maxListedValues limits the pages whose values or levels must be decoded all at once.
const maxListedValues = 1 << 25

// A page is a decompressed page, and how far it has been read.
type page struct {
	buffer       *buffer
	isDictionary bool
	left         int // the number of levels that are unread, which counts nulls too

	definitions runReader
	repetitions []uint32
	// The values that are not null are in codes if coded is set, and otherwise in values from
	// the index next on.
	coded  bool
	codes  runReader
	values array
	next   int
}

// decodePage may panic if the page is damaged.
func (n *node) decodePage(header *format.PageHeader, stored []byte, codec format.CompressionCodec) (p *page, err error) {
	p = new(page)
	var how format.Encoding
	var repetitionSize, definitionSize int
	switch header.Type {
	case format.DictionaryPage:
		p.isDictionary, p.left = true, int(header.DictionaryPageHeader.V.NumValues)
	case format.DataPage:
		h := &header.DataPageHeader.V
		if n.definition > 0 && h.DefinitionLevelEncoding != format.RLE || n.repetition > 0 && h.RepetitionLevelEncoding != format.RLE {
			return nil, errors.New("levels that are only bit-packed are not supported")
		}
		p.left, how = int(h.NumValues), h.Encoding
	case format.DataPageV2: // its levels are not compressed
		h := &header.DataPageHeaderV2.V
		p.left, how, repetitionSize, definitionSize = int(h.NumValues), h.Encoding, int(h.RepetitionLevelsByteLength), int(h.DefinitionLevelsByteLength)
		if h.IsCompressed.Valid && !h.IsCompressed.V {
			codec = format.Uncompressed
		}
	default:
		return p, nil
	}
	levels := repetitionSize + definitionSize
	p.buffer, err = decompress(codec, stored[:levels:len(stored)], stored[levels:], int(header.UncompressedPageSize)-levels)
	if err != nil || p.left < 0 {
		return nil, errors.Join(errBroken, err)
	}
	data := p.buffer.data
	cutLevels := func(most, size int) runReader {
		if header.Type == format.DataPage && most > 0 {
			size, data = int(binary.LittleEndian.Uint32(data)), data[4:]
		}
		runs := runReader{data: data[:size], width: bits.Len(uint(most))}
		data = data[size:]
		return runs
	}
	repetitions := cutLevels(n.repetition, repetitionSize)
	p.definitions = cutLevels(n.definition, definitionSize)
	p.coded = how == format.RLEDictionary || how == format.PlainDictionary //nolint:staticcheck // files still use it
	if p.left > maxListedValues && (n.repetition > 0 || how != format.Plain && !p.coded) {
		return nil, fmt.Errorf("a page has more than %d values", maxListedValues)
	}
	if n.repetition > 0 && !p.isDictionary {
		p.repetitions = make([]uint32, p.left)
		repetitions.read(p.repetitions)
	}
	switch {
	case len(data) == 0: // all are null
	case p.coded:
		p.codes = runReader{data: data[1:], width: int(data[0])}
	default:
		var values encoding.Values
		values, err = n.decodeValues(data, how, p.left)
		if err == nil {
			p.values = n.decode(values)
		}
	}
	return p, err
}

// decodeValues decodes at most count values. It may overwrite data.
func (n *node) decodeValues(data []byte, how format.Encoding, count int) (encoding.Values, error) {
	kind, size := n.physical.Kind(), n.physical.Length()
	switch {
	case how == format.Plain && kind == pq.ByteArray:
		return n.physical.Decode(n.physical.NewValues(data, make([]uint32, 0, min(count, len(data)/4)+1)), data, &pq.Plain)
	case how == format.Plain && kind == pq.FixedLenByteArray:
		return n.physical.NewValues(data[:len(data)/size*size], nil), nil
	case how == format.Plain:
		return n.physical.NewValues(data, nil), nil
	case how == format.RLE && kind == pq.Boolean:
		return decodeBoolRuns(data[4:], count), nil
	case how == format.DeltaBinaryPacked, how == format.DeltaLengthByteArray, how == format.DeltaByteArray:
		if err := checkDeltaCounts(data, count, how == format.DeltaByteArray); err != nil {
			return encoding.Values{}, err
		}
	case how != format.ByteStreamSplit:
		return encoding.Values{}, fmt.Errorf("the encoding %s is not supported", how)
	}
	return n.physical.Decode(n.physical.NewValues(nil, nil), data, pq.LookupEncoding(how))
}

func decodeBoolRuns(data []byte, most int) encoding.Values {
	runs, bools, bit := runReader{data: data, width: 1}, []byte(nil), make([]uint32, 1)
	for len(bools) < most && len(runs.data)+runs.repeats+runs.inGroup > 0 {
		runs.read(bit)
		bools = append(bools, byte(bit[0]))
	}
	return encoding.BooleanValues(appendBits(nil, bools))
}

// checkDeltaCounts refuses a list of deltas that claims more than most numbers, since parquet-go
// would take memory for them all. If twice is set, a second list follows the first.
func checkDeltaCounts(data []byte, most int, twice bool) error {
	next := func() int {
		number, size := binary.Uvarint(data)
		data = data[size:]
		return int(min(number, 1<<31))
	}
	blockSize, miniBlocks, count, _ := next(), next(), next(), next()
	if count > most || miniBlocks == 0 || blockSize < miniBlocks {
		return errBroken
	}
	if !twice {
		return nil
	}
	for left := count - 1; left > 0; {
		next()
		widths := data[:miniBlocks]
		data = data[miniBlocks:]
		for ; len(widths) > 0 && left > 0; widths, left = widths[1:], left-blockSize/miniBlocks {
			data = data[int(widths[0])*(blockSize/miniBlocks)/8:]
		}
	}
	return checkDeltaCounts(data, most, false)
}

// measure returns how many levels to take to get at most the given number of rows, and how many
// rows begin among them. Leading values may complete a row from the previous page.
func (p *page) measure(rows int) (levels, begun int) {
	if p.repetitions == nil {
		return min(rows, p.left), min(rows, p.left)
	}
	for i, level := range p.repetitions {
		if level == 0 && begun == rows {
			return i, begun
		} else if level == 0 {
			begun++
		}
	}
	return p.left, begun
}
