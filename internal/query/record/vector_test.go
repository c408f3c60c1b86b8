package record

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestDecimalsAreWrittenExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		digits, scale := (random.Int64()-math.MaxInt64/2)>>random.IntN(63), random.IntN(19)>>random.IntN(3)
		want := big.NewRat(digits, powersOfTen[scale]).FloatString(scale)
		if got := string(AppendDecimal([]byte("x"), digits, scale)); got != "x"+want {
			t.Fatalf("%d with scale %d is written as %s, want %s", digits, scale, got[1:], want)
		}
	}
}

func TestAFloatIsRoundedAsItsShortestDecimalIs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		f, _ := strconv.ParseFloat(fmt.Sprintf("%.*g", 1+random.IntN(17), random.NormFloat64()*math.Pow10(random.IntN(20)-6)), 64)
		places := random.IntN(8)
		want := Round(exactFromText(strconv.FormatFloat(f, 'f', -1, 64)), places)
		if got := Round(NewFloat(f), places); got != want {
			t.Fatalf("%v to %d places is %s, want %s", f, places, got, want)
		}
	}
}

func TestTimesInAVectorAreReadAsEachAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	values := make([]Value, 100_000)
	for i := range values {
		text := []byte("2024-05-01T19:50:59" + []string{"Z", ".5Z", ".120Z", ".123456Z", ".1234567Z", "+01:00", ""}[random.IntN(7)])
		for range random.IntN(3) {
			text[8+random.IntN(len(text)-8)] = "0123456789:.Z/ \xb0"[random.IntN(16)]
		}
		values[i] = NewCell(string(text), 0)
	}
	var a Arena
	values[0] = NewCell("2024-05-01", 0)
	times, sorted := Locale{}.TimeVector(&a, a.Unbox(values)), Locale{}.SortVector(&a, a.Unbox(values))
	for i, value := range values {
		if got, want := sorted.At(i), (Locale{}).SortValue(&a, value); got != want {
			t.Fatalf("%s sorts as %#v, want %#v", value, got, want)
		}
		if got, want := times.At(i), (Locale{}).Time(value); got != want {
			t.Fatalf("%s is read as %#v, want %#v", value, got, want)
		}
	}
}
