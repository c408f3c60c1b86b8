//go:build !amd64 || purego || race

package keys

func loadVector(*probeBatch, []string, []uint32) int         { panic("no vector kernels") }
func tryVector(*probeBatch, []uint32, []uint32, []entry) int { panic("no vector kernels") }
