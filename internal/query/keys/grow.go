package keys

// GrowCap is like slices.Grow, but doubles even a large slice. append grows those by a
// quarter, and so copies them four times as often.
func GrowCap[T any](s []T, more int) []T {
	if more <= cap(s)-len(s) {
		return s
	}
	larger := make([]T, len(s), len(s)+max(more, len(s)))
	preferHugePages(larger)
	copy(larger, s)
	return larger
}

// GrowLen returns s with at least n elements. The new ones are zero unless s was once
// longer.
func GrowLen[T any](s []T, n int) []T { return GrowCap(s, n-len(s))[:max(n, len(s))] }
