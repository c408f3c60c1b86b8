package jsonscan

import (
	"strings"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
)

// stringStops are the bytes that interrupt the scan of a string: quotes, backslashes and
// control characters. This package calls them stops.
var stringStops = simd.NewSet(`"\` + simd.Controls)

// padding follows the text in its copy. It starts with a NUL, which no rule of the grammar
// accepts, so every loop ends there. The rest allows 8-byte reads near the end, and gives
// the SIMD kernel a full step.
var padding = "\x00" + strings.Repeat(" ", simd.Width-1)

// An index is a padded copy of a text, and the positions of its stops. Thanks to the
// padding, the grammar needs no bounds checks.
type index struct {
	padded []byte
	stops  []uint32
}

func (x *index) load(text string) (ascii bool) {
	x.padded = append(x.padded[:0], text...)
	return x.finish()
}

// finish pads and indexes the text that is in x.padded.
func (x *index) finish() (ascii bool) {
	size := len(x.padded)
	x.padded = append(x.padded, padding...)
	x.stops, ascii = stringStops.Positions(x.stops[:0], unchecked.String(x.padded[:max(size+1, simd.Width)]))
	return ascii
}

// A view reads an index without bounds checks. The grammar never moves past the NUL that
// starts the padding.
type view struct {
	unchecked.Text
	stops unchecked.Uint32s
}

func (x *index) view() view {
	return view{unchecked.TextOfBytes(x.padded), unchecked.Uint32sOf(x.stops)}
}

func (v view) stop(i int) int { return int(v.stops.At(i)) }
