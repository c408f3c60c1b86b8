package record

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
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

func TestTextsInAVectorAreConvertedAsEachAlone(t *testing.T) {
	texts := []string{
		"kenlo-42", "Marathon", "March 5, 2024", "NULL", "null ", "nullable", "USD 5", "Sat 2024-05-04", "", "12", "TRUE", "false", "true ", "fals", "no",
		"2024-05-01 10:00:00", "2024-05-01 10:00:61", "2024-05-01T10:00:00Z", "2024-05-01 11:00:00.5", "2024-05-01", "Zürich", "@abc",
		"ok", "no way", "n/a", " null", "\u00a0NA", "kr -", "5 kr", "1 May 2024 UTC",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var a Arena
		values := make([]Value, 40)
		for i := range values {
			values[i] = NewCell(texts[random.IntN(len(texts))], 0)
		}
		sorted, bools := Locale{}.SortVector(&a, a.Unbox(values)), Locale{}.BoolVector(&a, a.Unbox(values))
		for i, v := range values {
			expect.Equal(t, sorted.At(i) == Locale{}.SortValue(&a, v), true)
			expect.Equal(t, bools.At(i) == Locale{}.Bool(v), true)
		}
	}
}

func TestMembersAreFoundWhereverObjectsHaveThem(t *testing.T) {
	names := []string{"a", "ab", "abcdefgh", "abcdefghi", "a_name_of_16_byt", "a_name_of_16_bytes", "a_name_of_16_bytez", `\u0061`}
	random := rand.New(rand.NewPCG(1, 2))
	texts, members := make([]string, 3000), make([]string, 3)
	for i := range texts {
		for k := range members {
			if members[k] == "" || random.IntN(6) == 0 {
				members[k] = names[random.IntN(len(names))]
			}
		}
		texts[i] = fmt.Sprintf(`{"%s":"%d","%s":"\t%[2]d","%[4]s":%[2]d}`, members[0], i, members[1], members[2])
	}
	var a Arena
	objects := a.Nodes(texts)
	for _, name := range names[:len(names)-1] {
		got := Members(objects, name).Vector(&a, a.Sequence(len(texts)))
		for i, text := range texts {
			var want map[string]json.RawMessage
			expect.NoError(t, json.Unmarshal([]byte(text), &want))
			expect.Equal(t, got.At(i).String(), a.FromJSON(string(want[name])).String())
		}
	}
}

func TestAFloatIsWrittenAsItsShortestDecimal(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		f := float64(random.Int64N(1<<random.IntN(55)+1)-5) / math.Pow10(random.IntN(7))
		expect.Equal(t, NewFloat(f).String(), strconv.FormatFloat(f, 'f', -1, 64))
	}
}
