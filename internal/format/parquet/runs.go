package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/streamer/streamer/internal/query/record"
)

// A runReader decodes Parquet's hybrid of repeated and bit-packed runs, in which levels and
// dictionary codes are stored. It decodes only as many numbers as are asked for, because a few
// bytes can stand for billions. It panics if the data is damaged.
type runReader struct {
	data  []byte // which has spare capacity, as a buffer does
	width int    // of a number, in bits

	repeats int // how often value is yet to come
	value   uint32
	groups  int // how many bit-packed groups of eight are at the start of data
	group   [8]uint32
	inGroup int // how many of the last numbers of group are yet to come
}

func (r *runReader) startRun() {
	if r.repeats+r.groups+r.inGroup > 0 {
		return
	}
	header, size := binary.Uvarint(r.data)
	if size <= 0 || header >= 1<<40 || r.width > 32 {
		panic(errTooFew)
	}
	r.data = r.data[size:]
	if header&1 == 1 {
		r.groups = int(header >> 1)
		return
	}
	var value [4]byte
	r.data = r.data[copy(value[:(r.width+7)/8], r.data):]
	r.repeats, r.value = int(header>>1), binary.LittleEndian.Uint32(value[:])
	if uint64(r.value)>>r.width != 0 {
		panic(errBroken)
	}
}

// skipRun skips the next n numbers if one run shows that they all have a given value.
func (r *runReader) skipRun(n int, value uint32) bool {
	r.startRun()
	if r.repeats < n || r.value != value {
		return false
	}
	r.repeats -= n
	return true
}

func (r *runReader) read(to []uint32) {
	for len(to) > 0 {
		r.startRun()
		n := 0
		switch {
		case r.inGroup > 0:
			n = copy(to, r.group[8-r.inGroup:])
			r.inGroup -= n
		case r.repeats > 0:
			n = min(r.repeats, len(to))
			record.Fill(to[:n], r.value)
			r.repeats -= n
		case r.groups > 0 && len(to) < 8:
			r.unpack(r.group[:])
			r.inGroup = 8
		case r.groups > 0:
			n = 8 * min(r.groups, len(to)/8)
			r.unpack(to[:n])
		}
		to = to[n:]
	}
}

func (r *runReader) unpack(to []uint32) {
	size := len(to) / 8 * r.width
	if size >= len(r.data)+max(r.width, 1) { // writers may cut the last group short, but no other
		panic(errTooFew)
	}
	packed := slices.Grow(r.data, size+bitpack.PaddingInt32-min(len(r.data), size+bitpack.PaddingInt32))
	if r.width == 0 {
		clear(to)
	} else {
		bitpack.Unpack(unsafecast.Slice[int32](to), packed[:size+bitpack.PaddingInt32], uint(r.width))
	}
	r.data, r.groups = r.data[min(size, len(r.data)):], r.groups-len(to)/8
}
