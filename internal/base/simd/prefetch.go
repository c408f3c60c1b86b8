package simd

import "github.com/streamer/streamer/internal/base/unchecked"

// cachedBytes is the size up to which a slice is taken to stay in a core's cache.
const cachedBytes = 1 << 20

// Prefetch starts to load the elements at some indexes of a large slice into the cache. Those
// loads all overlap, while a loop that branches on each element would wait for one at a time.
// It is only a hint: the indexes may be out of range, and without vector kernels it does nothing.
func Prefetch[T any](s []T, indexes []uint32) {
	if size := unchecked.SizeOf[T](); Vector && len(s)*size > cachedBytes && len(indexes) > 0 {
		prefetchVector(unchecked.BytesOf(s), size, indexes)
	}
}
