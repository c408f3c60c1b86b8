package exact

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func evolve[From, To any](from From) (to To, err error) {
	shape, _ := Describe[From]()
	data, _ := Append(nil, &from)
	read, err := ReaderOf[To](shape)
	if err != nil {
		return to, err
	}
	rest, err := read(data, &to)
	if len(rest) > 0 {
		panic("some of the value was not read")
	}
	return to, err
}

func TestStructsGainAndLoseFieldsAtAnyDepth(t *testing.T) {
	type lost struct {
		At    time.Time
		Ratio complex64
		Pair  [2]*float32
		Bytes []byte
		Names map[[1]int8]struct{}
		Done  bool
	}
	type before struct {
		Lost     []lost
		N        int
		Children map[string]*before
		Data     [][2][]byte
	}
	type after struct {
		Children map[string]*after
		Gained   string
		Data     [][2][]byte
		N        int
	}
	some := []lost{{time.Unix(5, 0).UTC(), 1i, [2]*float32{new(float32)}, []byte("x"), map[[1]int8]struct{}{{1}: {}}, true}, {}}
	got, err := evolve[before, after](before{some, 1, map[string]*before{"a": {Lost: some, N: 2}, "b": nil}, [][2][]byte{{{7}, nil}}})
	want := after{Children: map[string]*after{"a": {N: 2}, "b": nil}, Data: [][2][]byte{{{7}, nil}}, N: 1}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestOtherChangesAreRefused(t *testing.T) {
	type before struct{ A, B int }
	failure := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"field B: a value has changed": failure(evolve[before, struct {
			A int
			B string
		}](before{})),
		"renamed to C":       failure(evolve[before, struct{ A, C int }](before{})),
		"none of the fields": failure(evolve[before, struct{ State before }](before{})),
		"map[":               failure(evolve[map[before]int, map[struct{ A int }]int](nil)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
