package record

import (
	"bytes"
	"cmp"
	"math"
	"testing"

	"github.com/streamer/streamer/internal/base/varint"
)

// ascending returns sets of equal values, in order.
func ascending() [][]Value {
	cell := func(text string) Value { return NewCell(text, 0) }
	return [][]Value{
		{NewFloat(-1e300)}, {cell("-99999999999999999999.5")}, {NewInt(math.MinInt64)}, {cell("-10")}, {cell("-1.01")},
		{cell("-1"), NewFloat(-1)}, {cell("-0.001")}, {cell("0.00"), cell("-0"), NewFloat(0)}, {NewFloat(1e-300)},
		{cell("0.1"), NewFloat(0.1), cell("1e-1")}, {cell("0.10000000000000000001")}, {cell("007"), NewDecimal(700, 2)}, {cell("10")},
		{cell("10.01")}, {cell("9007199254740992"), NewFloat(1 << 53)}, {cell("9007199254740993")}, {NewFloat(1e300)},
		{cell("1969-12-31")}, {NewTime(0), NewText("1970-01-01T01:00:00+01:00", 0)}, {cell("2 Jan 1970")},
		{NewBool(false)}, {NewBool(true)},
		{NewText("", 0)}, {NewText("10", 0)}, {NewText("9", 0)}, {NewJSON("[1]"), NewList([]Value{NewInt(1)})},
		{cell("a")}, {cell("a\x00")}, {cell("a\x00\x00")}, {cell("a\x00b")}, {cell("a\x01")}, {cell("\xff")},
		{{}, NewAbsent(), cell(""), cell("NA")},
	}
}

func TestValuesHaveOneOrder(t *testing.T) {
	var arena Arena
	var ranked []Value
	var places []int
	for place, equal := range ascending() {
		for _, v := range equal {
			ranked, places = append(ranked, Locale{}.SortValue(&arena, v)), append(places, place)
		}
	}
	for i, a := range ranked {
		for j, b := range ranked {
			up, down := cmp.Compare(places[i], places[j]), cmp.Compare(places[j], places[i])
			if a.IsNull() || b.IsNull() {
				down = up
			}
			byKey := func(descending bool) int {
				// Bytes after a key may affect the order only if the keys are equal.
				return bytes.Compare(append(a.AppendOrderKey(nil, descending), 0x80), append(b.AppendOrderKey(nil, descending), 0x80))
			}
			if CompareSortValues(a, b) != up || byKey(false) != up || byKey(true) != down {
				t.Errorf("%q and %q compare as %d, and their keys as %d and %d; want %d", a, b, CompareSortValues(a, b), byKey(false), byKey(true), up)
			}
		}
	}
}

func TestStoredValuesComeBack(t *testing.T) {
	for _, equal := range ascending() {
		for _, v := range equal {
			stored := v.AppendStored(nil)
			r := varint.Reader{Rest: stored}
			if got := ReadValue(&r); r.Damaged || len(r.Rest) > 0 || got != v && (v.kind != List || got.String() != v.String()) {
				t.Errorf("%#v came back as %#v", v, got)
			}
			r = varint.Reader{Rest: stored[:len(stored)-1]}
			ReadValue(&r)
			if !r.Damaged {
				t.Errorf("%#v was read though it is cut short", v)
			}
		}
	}
}
