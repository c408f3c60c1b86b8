//go:build !amd64

package kernel

const hasVector = false

func positionsVector(*uint32, string, int, *[16]byte) (int, bool) { panic("no vector kernels") }
func pairVector(string, byte, byte, int) int                      { panic("no vector kernels") }
