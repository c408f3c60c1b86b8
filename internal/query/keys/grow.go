package keys

import "github.com/streamer/streamer/internal/base/hugepage"

// GrowLen returns s with at least n elements. The new ones are zero unless s was once
// longer.
func GrowLen[T any](s []T, n int) []T { return hugepage.Grow(s, n-len(s))[:max(n, len(s))] }
