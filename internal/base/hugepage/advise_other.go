//go:build !linux

package hugepage

// Advise asks for huge pages for a large slice that is yet to be written.
func Advise[T any]([]T) {}
