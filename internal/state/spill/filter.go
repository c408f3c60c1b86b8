package spill

import (
	"math/bits"

	"github.com/streamer/streamer/internal/base/hugepage"
)

// A filter is a Bloom filter that has all bits of a key in one block, so that a test costs one
// cache miss. A nil filter may have any key.
type filter []filterBlock

type filterBlock struct{ low, high uint64 }

const filterBlockBytes = 16

// newFilter returns a filter of about some bytes, whose length can be halved many times.
func newFilter(bytes int) filter {
	blocks := bytes/filterBlockBytes + 1
	step := 1 << max(bits.Len(uint(blocks))-5, 0)
	return makeFilter((blocks + step - 1) / step * step)
}

func makeFilter(blocks int) filter {
	f := make(filter, blocks)
	hugepage.Advise(f)
	return f
}

// A signature is a key as filters see it.
type signature struct {
	hash uint64
	bits filterBlock
}

func signatureOf(at Place) signature {
	h := at.Rank + uint64(at.Section)*0x9e3779b97f4a7c15
	return signature{h, filterBlock{1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63), 1<<(h>>18&63) | 1<<(h>>24&63) | 1<<(h>>30&63)}}
}

// block follows the order of hashes, so a run fills its filter from front to back.
func (f filter) block(hash uint64) *filterBlock {
	i, _ := bits.Mul64(hash, uint64(len(f)))
	return &f[i]
}

func (f filter) add(s signature) {
	b := f.block(s.hash)
	b.low, b.high = b.low|s.bits.low, b.high|s.bits.high
}

// test sets, for each signature, the bits of it that the filter lacks. No branch and no address
// depends on what it reads, so the cache misses overlap.
func (f filter) test(signatures []signature, missing []uint64) {
	if f == nil {
		clear(missing)
		return
	}
	missing = missing[:len(signatures)]
	for i := range signatures {
		s := &signatures[i]
		b := f.block(s.hash)
		missing[i] = s.bits.low&^b.low | s.bits.high&^b.high
	}
}

// halved returns a filter of half the size, which is wrong more often, or nil if there is none.
func (f filter) halved() filter {
	if len(f)%2 == 1 {
		return nil
	}
	half := makeFilter(len(f) / 2)
	for i := range half {
		half[i] = filterBlock{f[2*i].low | f[2*i+1].low, f[2*i].high | f[2*i+1].high}
	}
	return half
}
