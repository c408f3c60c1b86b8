package jsonscan

import (
	"encoding/binary"
	"strings"
	"unsafe"

	"github.com/streamer/streamer/internal/base/simd"
)

// stringStops are the bytes at which the reading of a string has to stop and look.
var stringStops = simd.NewSet(`"\` + simd.Controls)

// padding starts with a stop that no rule of the grammar passes. The rest lets
// words be read there, and gives the kernel enough to work on.
var padding = "\x00" + strings.Repeat(" ", simd.Width-1)

// An index is a padded copy of a text, and the positions of its stops. The
// padding spares the grammar a check of bounds at each step.
type index struct {
	padded []byte
	stops  []uint32
}

func (x *index) load(text string) (ascii bool) {
	x.padded = append(append(x.padded[:0], text...), padding...)
	x.stops, ascii = stringStops.Positions(x.stops[:0], unsafe.String(&x.padded[0], max(len(text)+1, simd.Width)))
	return ascii
}

// A view reads an index, up to and including its padding's stop.
type view struct{ bytes, stops unsafe.Pointer }

func (x *index) view() view {
	return view{unsafe.Pointer(unsafe.SliceData(x.padded)), unsafe.Pointer(unsafe.SliceData(x.stops))}
}

func (v view) stop(i int) int   { return int(*(*uint32)(unsafe.Add(v.stops, 4*i))) }
func (v view) byte(at int) byte { return *(*byte)(unsafe.Add(v.bytes, at)) }
func (v view) pair(at int) uint16 {
	return binary.LittleEndian.Uint16((*[2]byte)(unsafe.Add(v.bytes, at))[:])
}
func (v view) word(at int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(v.bytes, at))[:])
}
