package record

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestVectorsAreStoredOrderedAndWrittenAsTheirValuesAre(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	number := func() Value {
		digits := random.Int64N(powersOfTen[1+random.IntN(18)]) / powersOfTen[random.IntN(4)] * powersOfTen[random.IntN(2)*random.IntN(2)]
		if random.IntN(4) == 0 {
			digits = powersOfTen[random.IntN(18)] - random.Int64N(2)
		}
		return Value{kind: Decimal, bits: digits * int64(1-2*Bit(random.IntN(8) == 0)), attr: uint8(random.IntN(6))}
	}
	text := func() Value {
		return NewCell(strings.Repeat([]string{"a", "\x00", "é"}[random.IntN(3)], random.IntN(150)), Traits(random.IntN(4)))
	}
	makers := []func() Value{number, text, func() Value { return Value{} }, func() Value { return NewTime(random.Int64()) },
		func() Value { return NewFloat(number().Float()) }, func() Value { return NewBool(random.IntN(2) == 0) },
		func() Value { n := number(); return n.WithText(n.String()) }, func() Value { return NewDate(random.Int64N(9) - 4) },
		func() Value { return NewWallClock((random.Int64N(3e5) - 1e5) * powersOfTen[random.IntN(7)]) },
	}
	for range 300 {
		var a Arena
		usual, values := makers[random.IntN(len(makers))], make([]Value, 100)
		for i := range values {
			if values[i] = usual(); random.IntN(10) == 0 {
				values[i] = makers[random.IntN(len(makers))]()
			}
		}
		v, stored := a.Unbox(values), make([]string, len(values))
		texts := v.AsTexts(&a, func(dst []byte, misfit Value) []byte { return misfit.AppendText(dst) })
		for i, value := range values {
			if texts[i] != value.String() {
				t.Fatalf("%s is written as %s", value, texts[i])
			}
			descending := random.IntN(2) == 0
			if got, want := v.AppendOrderKey([]byte{7}, i, descending), value.AppendOrderKey([]byte{7}, descending); !bytes.Equal(got, want) {
				t.Fatalf("the order key of %v is %x, want %x", value, got, want)
			}
			if stored[i] = string(v.AppendStored(nil, i)) + "rest"; stored[i] != string(value.AppendStored(nil))+"rest" {
				t.Fatalf("%v is stored as %q", value, stored[i])
			}
		}
		read := a.ReadVector(stored)
		for i, value := range values {
			if read.At(i) != value || stored[i] != "rest" {
				t.Fatalf("%v is read as %v, before %q", value, read.At(i), stored[i])
			}
		}
	}
}
