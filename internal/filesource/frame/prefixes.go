package frame

import (
	"encoding/binary"

	"github.com/streamer/streamer/internal/base/stored"
)

const (
	// PrefixSize is how many of a file's first bytes PrefixChecksums cover.
	PrefixSize = 64 << 10
	// prefixLines is how many lines end at a checksum of their own.
	prefixLines = 16
)

// PrefixChecksums recognise the prefixes of a file that are too short for its
// Fingerprint. They cover the file up to the end of each of its first lines, and up to
// each power of two.
type PrefixChecksums string

// NewPrefixChecksums takes a file's first PrefixSize bytes, or all that it has.
func NewPrefixChecksums(head []byte) PrefixChecksums {
	var (
		sums        []byte
		sum         uint32
		from, lines int
	)
	for i, c := range head {
		lineEnd := c == '\n' && lines < prefixLines
		if lineEnd {
			lines++
		}
		if size := i + 1; lineEnd || size >= leadSize && size&i == 0 {
			sum, from = stored.ExtendChecksum(sum, head[from:size]), size
			sums = binary.LittleEndian.AppendUint32(sums, sum)
		}
	}
	return PrefixChecksums(sums)
}

// Has reports whether a checksum is among them.
func (l PrefixChecksums) Has(sum uint32) bool {
	for ; len(l) >= 4; l = l[4:] {
		if binary.LittleEndian.Uint32([]byte(l[:4])) == sum {
			return true
		}
	}
	return false
}
