package decode

import (
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/unpack"
)

// checkText returns an error that says what a file is, if its head is not text.
// It returns flow.ErrShortHead if that takes more bytes to tell.
func checkText(head string, end flow.End) error {
	const enough, most = 512, 8 << 10
	known := unpack.FindSignature(head)
	// Leading NULs are the hole that a log has after it was truncated under its writer.
	sample := strings.TrimLeft(head, "\x00")
	sample = sample[:min(len(sample), most)]
	if known == nil || known.Weak {
		counts := countBinary(sample)
		if end != flow.AtEOF && len(sample) < enough && head != "" {
			// Waiting for the end of the first line delays no record.
			if unpack.MayBecomeSignature(head) || (counts.controls > 0 || !utf8.ValidString(sample)) && !strings.ContainsAny(sample, "\r\n") {
				return flow.ErrShortHead
			}
		}
		if sample == "" && len(head) >= enough && end == flow.AtEOF {
			return errors.New("this is not text: it has only NUL bytes")
		}
		if !counts.isBinary(sample) && !hasBinaryHeader(sample) {
			return nil
		}
	}
	switch {
	case known != nil:
		return fmt.Errorf("this is %s, not text: %s", known.What, option.Text(known.Advice))
	case isWideText(head):
		return errWideText
	case isHadoopBlock(head):
		return errors.New("this is Snappy or LZ4 data from Hadoop, not text: give it the extension .snappy or .lz4")
	}
	return option.Error("this is binary data, not text: " + unpack.LeaveOut)
}

var errWideText = option.Error("this is not UTF-8 text: if it is UTF-16 without a byte order mark, say so with --encoding utf-16le or utf-16be")

// isWideText reports whether every other one of the first bytes is NUL, as in UTF-16.
func isWideText(head string) bool {
	return len(head) >= 6 && strings.Count(head[:6], "\x00") == 3 && (head[0]|head[2]|head[4] == 0 || head[1]|head[3]|head[5] == 0)
}

// isHadoopBlock reports whether head starts with two big-endian sizes under 16 MiB.
func isHadoopBlock(head string) bool {
	return len(head) > 8 && head[0]|head[4] == 0 && head[1]|head[2]|head[3] != 0 && head[5]|head[6]|head[7] != 0
}

// hasBinaryHeader reports whether a sample starts with several small binary
// numbers. That identifies a binary file which is mostly text after its header.
func hasBinaryHeader(sample string) bool {
	header := sample[:min(len(sample), 64)]
	return strings.Count(header, "\x00") >= 16 && countBinary(header).nulRuns >= 4
}

// binaryControls has a bit for each control character that text has no use for.
// It leaves out white space, what terminals use (bell, backspace, escape), and
// the separators of Hive, FIX and ASCII (1 to 3, 28 to 31).
const binaryControls uint32 = 1<<0 | 0b111<<4 | (1<<27 - 1<<14)

// binaryCounts describe the binaryControls in a sample.
type binaryCounts struct {
	controls  int    // a run of NULs counts as one, since a crash can leave such a run in a log
	nulRuns   int    // how many of those are runs of NULs
	seen      uint32 // a bit for each different control character
	lineBytes int    // the size of the lines that have any
}

func countBinary(sample string) (counts binaryCounts) {
	for line := range strings.Lines(sample) {
		before := counts.controls
		for i := printablePrefix(line); i < len(line); i++ {
			c := line[i]
			if c >= ' ' || binaryControls>>c&1 == 0 || c == 0 && i > 0 && line[i-1] == 0 {
				continue
			}
			counts.controls++
			counts.seen |= 1 << c
			if c == 0 {
				counts.nulRuns++
			}
		}
		if counts.controls > before {
			counts.lineBytes += len(line)
		}
	}
	return counts
}

// printablePrefix skips eight bytes at a time, as long as none is a control character.
func printablePrefix(line string) (size int) {
	const ones = 0x0101010101010101
	for text := unchecked.TextOf(line); size+8 <= len(line); size += 8 {
		if word := text.Uint64(size); (word-' '*ones)&^word&(0x80*ones) != 0 {
			break
		}
	}
	return size
}

// isBinary reports whether the control characters are more than stray ones.
// Random or compressed data has 7% of them, and over 40% of bytes that are not
// UTF-8. The latter alone prove nothing, as text in other encodings has them too.
func (c binaryCounts) isBinary(sample string) bool {
	if c.controls == 0 || c.controls < len(sample)/50 || c.lineBytes < len(sample)/2 {
		return false
	}
	invalid := len(sample) - len(strings.ToValidUTF8(sample, ""))
	return bits.OnesCount32(c.seen) >= 3 ||
		len(sample) >= 16 && invalid >= len(sample)/4 ||
		c.nulRuns >= max(8, len(sample)/16) || c.nulRuns >= 3 && isWideText(sample)
}
