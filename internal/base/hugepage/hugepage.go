// Package hugepage grows slices into memory that the kernel may back with huge pages. That avoids
// most of their page faults and TLB misses.
package hugepage

// Grow is like slices.Grow, but doubles even a large slice. append grows those by a quarter, and
// so copies them four times as often.
func Grow[T any](s []T, more int) []T {
	if more <= cap(s)-len(s) {
		return s
	}
	larger := make([]T, len(s), len(s)+max(more, len(s)))
	Advise(larger)
	copy(larger, s)
	return larger
}
