//go:build !purego && !race

package keys

// loadVector is probeBatch.loadShort for at least one text. It also prefetches each probe's slot.
//
//go:noescape
func loadVector(batch *probeBatch, texts []string, slots []uint32) (failed int)

// tryVector is tryFirstSlots for at least one probe and one entry. It looks at spareSlots further
// slots too.
//
//go:noescape
func tryVector(batch *probeBatch, ids, slots []uint32, entries []entry) (failed int)
