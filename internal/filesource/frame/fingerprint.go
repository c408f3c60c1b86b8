package frame

import (
	"hash/crc32"
	"math/bits"

	"github.com/streamer/streamer/internal/base/stored"
)

const (
	// HeadSize is how many of a file's first bytes Fingerprint.Head covers.
	HeadSize = 1024
	// TailSize is how many of its last bytes Fingerprint.Tail covers.
	TailSize = 256
	// leadSize is how many first bytes Fingerprint.Lead covers, to tell short files apart.
	leadSize = 32
)

// A Fingerprint is a set of checksums that recognises the first Size bytes of a file.
type Fingerprint struct {
	Size int64
	// All covers the Size bytes. Lead and Head cover the first of them, and Tail the last.
	All, Lead, Head, Tail uint32
	// Marks cover two prefixes. The first one's length is the largest power of two
	// that is at most Size, and the second is half as long.
	Marks [2]uint32
}

// MatchesHead reports whether a file starts like the fingerprinted bytes, and whether
// there is enough of it to tell. head is its first HeadSize bytes, or all that it has.
func (p Fingerprint) MatchesHead(head []byte) (same, enough bool) {
	size := int(min(p.Size, HeadSize))
	if len(head) < size {
		return false, len(head) >= leadSize && stored.Checksum(head[:leadSize]) != p.Lead
	}
	return stored.Checksum(head[:size]) == p.Head, true
}

// Extends reports whether the fingerprinted bytes start with those of a shorter
// fingerprint, judging by at least half of the latter. It is false if too few can be compared.
func (p Fingerprint) Extends(short Fingerprint) bool {
	mark, ok := p.markFor(short)
	return ok && mark == short.Marks[0]
}

// RulesOut reports whether the fingerprinted bytes surely do not start with those of a shorter fingerprint.
func (p Fingerprint) RulesOut(short Fingerprint) bool {
	mark, ok := p.markFor(short)
	return ok && mark != short.Marks[0]
}

// markFor returns the mark that covers as many bytes as a shorter fingerprint's first mark.
func (p Fingerprint) markFor(short Fingerprint) (mark uint32, ok bool) {
	i := bits.Len64(uint64(p.Size)) - bits.Len64(uint64(short.Size))
	if short.Size == 0 || short.Size >= p.Size || i >= len(p.Marks) {
		return 0, false
	}
	return p.Marks[i], true
}

// A Digest computes the fingerprint of what is written to it.
type Digest struct {
	Fingerprint
	tail []byte
}

// Write never fails.
func (d *Digest) Write(data []byte) (int, error) {
	end := d.Size + int64(len(data))
	top := topBit(end)
	for rest := data; len(rest) > 0; {
		stop := end
		for _, at := range [...]int64{leadSize, HeadSize, top / 2, top} {
			if at > d.Size {
				stop = min(stop, at)
			}
		}
		size := stop - d.Size
		d.All, d.Size, rest = stored.ExtendChecksum(d.All, rest[:size]), stop, rest[size:]
		if stop == leadSize {
			d.Lead = d.All
		}
		if stop <= HeadSize {
			d.Head = d.All
		}
		if stop == top/2 || stop == top {
			d.Marks = [2]uint32{d.All, d.Marks[0]}
		}
	}
	d.keepTail(data)
	return len(data), nil
}

// writeSummed is Write for data whose checksum is known.
func (d *Digest) writeSummed(data []byte, sum uint32) {
	end := d.Size + int64(len(data))
	if d.Size < HeadSize || topBit(end) > d.Size {
		_, _ = d.Write(data)
		return
	}
	d.All, d.Size = combine(d.All, sum, len(data)), end
	d.keepTail(data)
}

func (d *Digest) keepTail(data []byte) {
	if len(data) > 0 {
		data = Last(data, TailSize)
		d.tail = append(append(d.tail[:0], Last(d.tail, TailSize-len(data))...), data...)
		d.Tail = stored.Checksum(d.tail)
	}
}

// Last returns the last n bytes of data, or all of it.
func Last(data []byte, n int) []byte { return data[max(0, len(data)-n):] }

func topBit(n int64) int64 { return int64(uint64(1) << bits.Len64(uint64(n)) >> 1) }

// combine returns the checksum of two joined strings, from their own and the second's length.
// Appending n bytes multiplies a CRC by x^(8n), modulo its polynomial.
func combine(first, second uint32, length int) uint32 {
	for ; length > 0; length &= length - 1 {
		first = multiply(first, shifts[bits.TrailingZeros(uint(length))])
	}
	return first ^ second
}

// shifts[k] is x^(8·2^k). The top bit is the coefficient of x^0.
var shifts = func() (powers [64]uint32) {
	power := uint32(1) << (31 - 8)
	for k := range powers {
		powers[k], power = power, multiply(power, power)
	}
	return powers
}()

func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
