package keys

import "github.com/streamer/streamer/internal/base/hugepage"

// GrowCap is hugepage.Grow.
func GrowCap[T any](s []T, more int) []T { return hugepage.Grow(s, more) }

// GrowLen returns s with at least n elements. The new ones are zero unless s was once
// longer.
func GrowLen[T any](s []T, n int) []T { return GrowCap(s, n-len(s))[:max(n, len(s))] }
