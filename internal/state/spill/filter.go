package spill

import "math/bits"

// A filter is a Bloom filter that has all bits of a key in one block, so that a test costs one
// cache miss. A nil filter may have any key.
type filter []filterBlock

type filterBlock struct{ low, high uint64 }

const filterBlockBytes = 16

// newFilter returns a filter of about some bytes, whose length can be halved many times.
func newFilter(bytes int) filter {
	blocks := bytes/filterBlockBytes + 1
	step := 1 << max(bits.Len(uint(blocks))-5, 0)
	return make(filter, (blocks+step-1)/step*step)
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

// appendHits appends the indexes of the signatures that the filter may have. hits must have room
// for all. It does not branch on what it reads, so the cache misses overlap.
func (f filter) appendHits(hits []ref, signatures []signature) []ref {
	n := len(hits)
	hits = hits[:n+len(signatures)]
	for i := range signatures {
		s := &signatures[i]
		var missing uint64
		if f != nil {
			b := f.block(s.hash)
			missing = s.bits.low&^b.low | s.bits.high&^b.high
		}
		hits[n].at = i
		n += int(1 ^ (missing|-missing)>>63)
	}
	return hits[:n]
}

// halved returns a filter of half the size, which is wrong more often, or nil if there is none.
func (f filter) halved() filter {
	if len(f)%2 == 1 {
		return nil
	}
	half := make(filter, len(f)/2)
	for i := range half {
		half[i] = filterBlock{f[2*i].low | f[2*i+1].low, f[2*i].high | f[2*i+1].high}
	}
	return half
}
