package keys

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

func TestTableNumbersKeysAsAMapWould(t *testing.T) {
	// Keys are cut from one text, so that other bytes follow them and some cross pages.
	random, text := rand.New(rand.NewPCG(1, 1)), make([]byte, 1<<16)
	for i := range text {
		text[i] = "\x00\x01a\xfe\xff"[random.IntN(5)]
	}
	var table Table
	var a record.Arena
	want := map[string]uint32{}
	for table.Len() < 50_000 {
		a.Reset()
		values := make([]record.Value, random.IntN(5000))
		for i := range values {
			values[i] = record.NewText(unchecked.String(text[random.IntN(len(text)-20):][:random.IntN(20)]), 0)
		}
		found, known := table.Find(&a, a.Boxed(values)), uint32(table.Len())
		ids, inserted := table.Add(&a, a.Boxed(values))
		var wantInserted []uint32
		for i, value := range values {
			id, ok := want[value.Text()]
			if !ok {
				id, wantInserted = uint32(len(want)), append(wantInserted, uint32(i))
				want[value.Text()] = id
			}
			if ids[i] != id || table.AddOne(&a, value) != id || table.Key(id).Text() != value.Text() || (found[i] == id) != (id < known) {
				t.Fatalf("%q has id %d and was found as %d, want %d", value.Text(), ids[i], found[i], id)
			}
		}
		if !slices.Equal(inserted, wantInserted) {
			t.Fatalf("the inserted keys are %v, want %v", inserted, wantInserted)
		}
	}
}

func TestCompositeKeysKeepTheirPartsApart(t *testing.T) {
	parts := []record.Value{{}}
	for _, text := range []string{"", "\x00", "\x01", "\x01\x00", "a", "\x01a", strings.Repeat("a", 200)} {
		parts = append(parts, record.NewText(text, 0))
	}
	var joined, prefixed Table
	var a record.Arena
	for i, first := range parts {
		for _, second := range parts {
			key := joined.Key(joined.AddOne(&a, Join(&a, []*record.Vector{a.Boxed([]record.Value{first}), a.Boxed([]record.Value{second})}, 1).At(0)))
			if got := Split(nil, key.Text(), 2); !slices.Equal(got, []string{first.Text(), second.Text()}) {
				t.Errorf("%q and %q came back as %q", first.Text(), second.Text(), got)
			}
			number := int64(i-3) << (8 * i)
			if n, got := CutPrefix(prefixed.Key(prefixed.AddOne(&a, WithPrefix(&a, number, second)))); n != number || got != second {
				t.Errorf("%d and %q came back as %d and %s", number, second.Text(), n, strconv.Quote(got.Text()))
			}
		}
	}
	if want := len(parts) * len(parts); joined.Len() != want || prefixed.Len() != want {
		t.Errorf("there are %d and %d keys, want %d", joined.Len(), prefixed.Len(), want)
	}
}

func TestDuplicatesAreThoseThatAMapFinds(t *testing.T) {
	random, tables := rand.New(rand.NewPCG(2, 2)), make([]Table, 3)
	var a record.Arena
	var ranges []Range
	var want []Duplicate
	firsts := map[string]Ref{}
	for keys := range uint32(200) {
		table := &tables[random.IntN(len(tables))]
		from := uint32(table.Len())
		for range random.IntN(2) * random.IntN(2000) {
			table.AddOne(&a, record.NewText(strings.Repeat(strconv.Itoa(random.IntN(50_000)), 1+3*random.IntN(2)), 0))
		}
		ranges = append(ranges, Range{table, from, uint32(table.Len())})
		for id := from; id < uint32(table.Len()); id++ {
			if first, ok := firsts[table.Key(id).Text()]; ok {
				want = append(want, Duplicate{first, Ref{keys, id}})
			} else {
				firsts[table.Key(id).Text()] = Ref{keys, id}
			}
		}
	}
	for _, cores := range []int{1, 2, 7} {
		got := Duplicates(ranges, cores)
		slices.SortFunc(got, func(x, y Duplicate) int {
			return cmp.Or(cmp.Compare(x.Again.Range, y.Again.Range), cmp.Compare(x.Again.ID, y.Again.ID))
		})
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%d cores found %d duplicates, and a map %d others", cores, len(got), len(want))
		}
	}
}
