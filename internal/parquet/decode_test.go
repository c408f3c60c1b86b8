package parquet

import (
	"testing"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"

	"github.com/streamer/streamer/internal/record"
)

func TestTypesThatDuckDBDoesNotWrite(t *testing.T) {
	_, decodeInt96 := decoderFor(pq.Int96Type)
	half := func(high, low byte) pq.Value { return pq.FixedLenByteArrayValue([]byte{low, high}) }
	for want, c := range map[string]struct {
		decode decoder
		value  pq.Value
	}{
		"1970-01-02T00:00:04.294967297Z": {decodeInt96, pq.Int96Value(deprecated.Int96{1, 1, 2440589})},
		"-1.5":                           {decodeHalf, half(0xbe, 0)},
		"5.9604645e-08":                  {decodeHalf, half(0, 1)},
		"Infinity":                       {decodeHalf, half(0x7c, 0)},
		"NaN":                            {decodeHalf, half(0x7e, 0)},
	} {
		if got := c.decode(new(record.Arena), &c.value).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
