package unchecked

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// threePages returns random letters. Its substrings start at every offset in a page.
func threePages(random *rand.Rand) string {
	text := make([]byte, 3*4096)
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return string(text)
}

func TestAppendAgreesWithTheBuiltIn(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pages := threePages(random)
	for from := range len(pages) {
		text, before := pages[from:min(from+random.IntN(40), len(pages))], "xyz"[:random.IntN(4)]
		if got := Append(append(make([]byte, 0, random.IntN(80)), before...), text); string(got) != before+text {
			t.Fatalf("%q and %q make %q", before, text, got)
		}
	}
}

func TestPeekStartsWithTheText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pages := threePages(random)
	for from := range len(pages) {
		text := pages[from:min(from+1+random.IntN(8), len(pages))]
		if word, ok := Peek8(text); ok && byte(word>>(8*(len(text)-1))) != text[len(text)-1] {
			t.Fatalf("Peek8(%q) = %x", text, word)
		}
		if CanPeek16(text) {
			if got := Peek16(text); string(got[:len(text)]) != text {
				t.Fatalf("Peek16(%q) = %q", text, got)
			}
		}
	}
}

func TestAddressesReachFieldsAndPointers(t *testing.T) {
	type row struct {
		id    int32
		count *int64
	}
	rows, rowType := make([]row, 2), reflect.TypeFor[row]()
	second := AddressOfSlice(rows).Add(rowType.Size())
	count := second.Add(rowType.Field(1).Offset)
	if _, ok := count.LoadPointer(8); ok {
		t.Fatal("a nil pointer was followed")
	}
	*As[int32](second) = 7
	count.StorePointer(MakeSlice(reflect.TypeFor[[]int64](), 3).Add(16))
	target, _ := count.LoadPointer(8)
	target.Reflect(reflect.TypeFor[int64]()).Elem().SetInt(9)
	if rows[0] != (row{}) || rows[1].id != 7 || *rows[1].count != 9 {
		t.Fatalf("got %+v", rows)
	}
}

func TestAPackedSliceUnpacks(t *testing.T) {
	want := []string{"a", "b", "c"}
	if got := UnpackSlice[string](PackSlice(want)); !slices.Equal(got, want) {
		t.Fatalf("got %q", got)
	}
}
