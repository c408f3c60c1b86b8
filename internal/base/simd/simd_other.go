//go:build !amd64 || purego

package simd

const hasVector = false

func positionsVector(*uint32, string, int, *[16]byte) (int, bool) { panic("no vector kernels") }
func nearMatchVector(string, string) int                          { panic("no vector kernels") }

func parseDecimalsVector([]string, *int64, *uint8, *uint32, *[16][32][2]decimalForm) int {
	panic("no vector kernels")
}
