package frame

import (
	"encoding/binary"
	"hash/crc32"
)

const (
	// PrefixSize is how many of a file's first bytes a Ladder covers.
	PrefixSize = 64 << 10
	// prefixLines is how many lines have a rung of their own.
	prefixLines = 16
)

// A PrefixChecksums recognises the prefixes of a file that are too short for its Print. Its
// rungs are the checksums up to each of the first lines' ends, and each power of two.
type PrefixChecksums string

// NewPrefixChecksums returns the ladder of a file's first LadderSize bytes, or all that it has.
func NewPrefixChecksums(head []byte) PrefixChecksums {
	var (
		rungs       []byte
		sum         uint32
		from, lines int
	)
	for i, c := range head {
		lineEnd := c == '\n' && lines < prefixLines
		if lineEnd {
			lines++
		}
		if size := i + 1; lineEnd || size >= leadSize && size&i == 0 {
			sum, from = crc32.Update(sum, table(), head[from:size]), size
			rungs = binary.LittleEndian.AppendUint32(rungs, sum)
		}
	}
	return PrefixChecksums(rungs)
}

// Has reports whether a rung is the Sum of some bytes.
func (l PrefixChecksums) Has(sum uint32) bool {
	for ; len(l) >= 4; l = l[4:] {
		if binary.LittleEndian.Uint32([]byte(l[:4])) == sum {
			return true
		}
	}
	return false
}
