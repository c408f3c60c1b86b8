//go:build !amd64 || purego || race

package csv

import "github.com/streamer/streamer/internal/format"

func gatherVector(*cellIndex, uint32, uint32, byte, *string, []uint32, *uint32) int { return -1 }

func bareRowsVector(*syntax, string, []uint32, *uint32, *format.Span, *uint32, int, uint32, uint32, uint32) (int, int) {
	panic("no vector kernels")
}
