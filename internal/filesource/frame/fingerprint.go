package frame

import (
	"hash/crc32"
	"math/bits"
	"sync"
)

const (
	// HeadSize is how many of a file's first bytes Print.Head covers.
	HeadSize = 1024
	// TailSize is how many of its last bytes Print.Tail covers.
	TailSize = 256
	// leadSize is how many first bytes Print.Lead covers, to tell short files apart.
	leadSize = 32
)

// A Fingerprint is the checksums by which the first Size bytes of a file are recognised.
type Fingerprint struct {
	Size                  int64
	All, Lead, Head, Tail uint32
	// Marks cover prefixes: as long as the largest power of two within Size, and half that.
	Marks [2]uint32
}

// Checksum is the checksum that prints use.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, table()) }

var table = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

// MatchesHead reports whether head, a file's first HeadSize bytes or all that it has,
// starts as the printed bytes do, and whether it is long enough to tell.
func (p Fingerprint) MatchesHead(head []byte) (alike, known bool) {
	size := int(min(p.Size, HeadSize))
	if len(head) < size {
		return false, len(head) >= leadSize && Checksum(head[:leadSize]) != p.Lead
	}
	return Checksum(head[:size]) == p.Head, true
}

// Extends reports whether the printed bytes start with those of a shorter print,
// judging by at least half of the latter. It is false if too few can be compared.
func (p Fingerprint) Extends(short Fingerprint) bool {
	mark := bits.Len64(uint64(p.Size)) - bits.Len64(uint64(short.Size))
	return short.Size > 0 && short.Size < p.Size && mark < len(p.Marks) && p.Marks[mark] == short.Marks[0]
}

// A Digest makes the print of what is written to it.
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
		d.All, d.Size, rest = crc32.Update(d.All, table(), rest[:size]), stop, rest[size:]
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

// writeSummed is Write for data whose Sum is known.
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
		d.Tail = Checksum(d.tail)
	}
}

// Last returns the last n bytes of data, or all of it.
func Last(data []byte, n int) []byte { return data[max(0, len(data)-n):] }

func topBit(n int64) int64 { return int64(uint64(1) << bits.Len64(uint64(n)) >> 1) }

// combine returns the Sum of two strings from their Sums and the second's length.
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
