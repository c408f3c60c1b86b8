// Package terminal writes what the command shows on standard error: logs, errors
// and a progress bar. It escapes control characters, so that text from a file cannot
// send commands to the terminal.
package terminal

import (
	"context"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
)

// Visible returns text as one line, with its control characters and any bytes
// that are not UTF-8 written as escapes.
func Visible(text string) string { return string(appendVisible(nil, text, "")) }

func isControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// appendVisible leaves the control characters in kept as they are.
func appendVisible(dst []byte, text, kept string) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		invalid := r == utf8.RuneError && size == 1
		if invalid || isControl(r) && !strings.ContainsRune(kept, r) {
			quoted := strconv.QuoteToASCII(text[:size])
			dst = append(dst, quoted[1:len(quoted)-1]...)
		} else {
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}

// An Encoder makes another's output safe to show on a terminal.
type Encoder[T any] struct{ flow.Encoder[T] }

// Encode implements flow.Encoder.
func (e Encoder[T]) Encode(items flow.Stream[T], to flow.Target) flow.Stream[flow.Chunk] {
	escape := func(_ context.Context, in, out *flow.Batch[flow.Chunk]) error {
		for _, chunk := range in.Items {
			layout := *chunk.Layout
			layout.Header = string(appendVisible(nil, layout.Header, "\n\t"))
			chunk.Layout, chunk.Data = &layout, appendVisible(nil, string(chunk.Data), "\n\t")
			out.Items = append(out.Items, chunk)
		}
		return nil
	}
	return flow.Apply(e.Encoder.Encode(items, to), func() flow.Step[flow.Chunk, flow.Chunk] { return escape })
}
