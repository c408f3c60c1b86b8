//go:build !amd64 || purego || race

package simd

const hasVector, hasWide = false, false

func positionsVector(*uint32, string, int, *[16]byte) (int, bool) { panic("no vector kernels") }
func nearMatchVector(string, string) int                          { panic("no vector kernels") }

func parseDecimalsVector([]string, *int64, *uint8, *uint32, *[16][32][2]decimalForm) int {
	panic("no vector kernels")
}
func positionsWide(*uint32, string, int, *[16]byte) (int, bool) { panic("no vector kernels") }
func joinVector([]byte, []piece, []uint32) (int, int)           { panic("no vector kernels") }
