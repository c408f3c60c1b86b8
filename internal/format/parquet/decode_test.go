package parquet

import (
	"testing"

	"github.com/parquet-go/parquet-go/deprecated"

	"github.com/streamer/streamer/internal/query/record"
)

func TestTypesThatDuckDBDoesNotWrite(t *testing.T) {
	a := new(record.Arena)
	for want, got := range map[string]record.Value{
		"1970-01-02T00:00:04.294967297Z": decodeInt96(a, deprecated.Int96{1, 1, 2440589}),
		"-1.5":                           decodeHalf(a, []byte{0, 0xbe}),
		"5.9604645e-08":                  decodeHalf(a, []byte{1, 0}),
		"Infinity":                       decodeHalf(a, []byte{0, 0x7c}),
		"NaN":                            decodeHalf(a, []byte{0, 0x7e}),
	} {
		if got.String() != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
