package decode

import (
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
)

// A signature is the magic bytes that identify a kind of binary file.
type signature struct {
	offset int
	magic  string
	kind   string // what the file is, for the message
	advice string
	// weak is set if text might also have these bytes. Such a signature only
	// names data that has been found to be binary by its content.
	weak bool
}

const (
	decompress  = "decompress it first, or use gzip, zstd or bzip2"
	unpack      = "unpack it first"
	leaveOut    = "leave it out with --exclude, or read it whole with --format files"
	saveAsCSV   = "unpack it, or save it as CSV"
	convertData = "convert it to Parquet, CSV or JSON Lines"
)

func needsExtension(extension string) string {
	return "a file is decompressed only once, and only if its name ends in " + extension
}

var signatures = []signature{
	{magic: "\x1f\x8b", kind: "gzip data", advice: needsExtension(".gz")},
	{magic: "\x28\xb5\x2f\xfd", kind: "zstd data", advice: needsExtension(".zst")},
	{offset: 4, magic: "1AY&SY", kind: "bzip2 data", advice: needsExtension(".bz2")},
	{magic: "\xfd7zXZ", kind: "xz data", advice: decompress},
	{magic: "\x04\x22\x4d\x18", kind: "LZ4 data", advice: decompress},
	{magic: "\xff\x06\x00\x00sNaPpY", kind: "Snappy data", advice: decompress},
	{magic: "\x82SNAPPY\x00", kind: "Snappy data", advice: decompress},
	{magic: "\x89LZO\x00", kind: "LZO data", advice: decompress},
	{magic: "LZIP\x01", kind: "lzip data", advice: decompress},
	{magic: "\x5d\x00\x00", kind: "LZMA data", advice: decompress, weak: true},
	{magic: "\x1f\x9d", kind: "data from compress (.Z)", advice: decompress},
	{magic: "\x78\x01", kind: "zlib data", advice: decompress, weak: true},
	{magic: "\x78\x5e", kind: "zlib data", advice: decompress, weak: true},
	{magic: "\x78\x9c", kind: "zlib data", advice: decompress, weak: true},
	{magic: "\x78\xda", kind: "zlib data", advice: decompress, weak: true},

	{magic: "PK\x03\x04", kind: "a zip archive or a spreadsheet", advice: saveAsCSV},
	{magic: "PK\x05\x06", kind: "a zip archive", advice: unpack},
	{offset: 257, magic: "ustar\x00", kind: "a tar archive", advice: unpack},
	{offset: 257, magic: "ustar  \x00", kind: "a tar archive", advice: unpack},
	{magic: "7z\xbc\xaf\x27\x1c", kind: "a 7z archive", advice: unpack},
	{magic: "Rar!\x1a\x07", kind: "a RAR archive", advice: unpack},
	{magic: "!<arch>\n", kind: "an ar archive", advice: unpack},
	{magic: "070701", kind: "a cpio archive", advice: unpack, weak: true},

	{magic: "PAR1\x15", kind: "a Parquet file", advice: "use --format parquet"},
	{magic: "Obj\x01", kind: "an Avro file", advice: convertData},
	{magic: "ARROW1\x00", kind: "an Arrow file", advice: convertData},
	{magic: "ORC", kind: "an ORC file", advice: convertData, weak: true},
	{magic: "SQLite format 3\x00", kind: "a SQLite database", advice: convertData},
	{magic: "\xd0\xcf\x11\xe0", kind: "a spreadsheet or another Office document", advice: "save it as CSV"},
	{magic: "LPKSHHRH", kind: "a systemd journal", advice: "export it with journalctl"},

	{magic: "%PDF-", kind: "a PDF document", advice: leaveOut},
	{magic: "\x89PNG\r\n", kind: "a PNG image", advice: leaveOut},
	{magic: "\xff\xd8\xff", kind: "a JPEG image", advice: leaveOut},
	{magic: "GIF8", kind: "a GIF image", advice: leaveOut, weak: true},
	{magic: "II*\x00", kind: "a TIFF image", advice: leaveOut},
	{magic: "MM\x00*", kind: "a TIFF image", advice: leaveOut},
	{magic: "RIFF", kind: "an image, sound or video", advice: leaveOut, weak: true},
	{offset: 4, magic: "ftyp", kind: "an image, sound or video", advice: leaveOut, weak: true},
	{magic: "\x7fELF", kind: "an executable", advice: leaveOut},
	{magic: "\xcf\xfa\xed\xfe", kind: "an executable", advice: leaveOut},
	{magic: "\xca\xfe\xba\xbe", kind: "an executable", advice: leaveOut},
	{magic: "\x00asm\x01", kind: "an executable", advice: leaveOut},
	{magic: "MZ", kind: "an executable", advice: leaveOut, weak: true},
}

// findSignature returns the signature that head has, or nil.
func findSignature(head string) *signature {
	for i := range signatures {
		if s := &signatures[i]; len(head) > s.offset && head[s.offset] == s.magic[0] && strings.HasPrefix(head[s.offset:], s.magic) {
			return s
		}
	}
	return nil
}

// mayBecomeSignature reports whether head is the start of a signature.
func mayBecomeSignature(head string) bool {
	for i := range signatures {
		if s := &signatures[i]; s.offset == 0 && !s.weak && strings.HasPrefix(s.magic, head) {
			return true
		}
	}
	return false
}

// checkText returns an error that says what a file is, if its head is not text.
// It returns flow.ErrShortHead if that takes more bytes to tell.
func checkText(head string, end flow.End) error {
	const enough, most = 512, 8 << 10
	known := findSignature(head)
	// Leading NULs are the hole that a log has after it was truncated under its writer.
	sample := strings.TrimLeft(head, "\x00")
	sample = sample[:min(len(sample), most)]
	if known == nil || known.weak {
		counts := countBinary(sample)
		if end != flow.AtEOF && len(sample) < enough && head != "" {
			// Waiting for the end of the first line delays no record.
			if mayBecomeSignature(head) || (counts.controls > 0 || !utf8.ValidString(sample)) && !strings.ContainsAny(sample, "\r\n") {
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
		return fmt.Errorf("this is %s, not text: %s", known.kind, option.Text(known.advice))
	case isWideText(head):
		return errWideText
	case isHadoopBlock(head):
		return errors.New("this is Snappy or LZ4 data from Hadoop, not text: " + decompress)
	}
	return errors.New("this is binary data, not text: " + leaveOut)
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
		for i := range len(line) {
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
