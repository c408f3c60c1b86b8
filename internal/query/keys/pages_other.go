//go:build !linux

package keys

func preferHugePages[T any]([]T) {}
