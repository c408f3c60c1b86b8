package jsonscan

import (
	"strings"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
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
	x.stops, ascii = stringStops.Positions(x.stops[:0], unchecked.String(x.padded[:max(len(text)+1, simd.Width)]))
	return ascii
}

// A view reads an index, up to and including its padding's stop.
type view struct {
	unchecked.Text
	stops unchecked.Uint32s
}

func (x *index) view() view {
	return view{unchecked.TextOf(unchecked.String(x.padded)), unchecked.Uint32sOf(x.stops)}
}

func (v view) stop(i int) int { return int(v.stops.At(i)) }
