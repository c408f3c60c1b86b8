//go:build !amd64 || purego

package simd

const hasVector = false

func positionsVector(*uint32, string, int, *[16]byte) (int, bool) { panic("no vector kernels") }
func nearMatchVector(string, string) int                          { panic("no vector kernels") }
