package exact_test

import (
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/streamer/streamer/operators/internal/exact"
)

type everything struct {
	Bool    bool
	Int     int64
	Small   int8
	Uint    uint64
	Float   float32
	Text    string
	Bytes   []byte
	Array   [2]byte
	Nested  [][]int
	Map     map[[2]int8]*string
	Pointer **int
	Empty   []struct{}
}

func clone[T any](t rapid.TB, value T) T {
	t.Helper()
	if _, err := exact.Describe[T](); err != nil {
		t.Fatal(err)
	}
	copied, err := exact.Clone(&value)
	if err != nil {
		t.Fatal(err)
	}
	return copied
}

func roundTrips[T any](t rapid.TB, value T) {
	t.Helper()
	if got := clone(t, value); !reflect.DeepEqual(got, value) {
		t.Fatalf("got %#v, want %#v", got, value)
	}
}

func TestRandomValuesRoundTripAndTheirPrefixesAreRefused(t *testing.T) {
	for seed := range 300 {
		value := rapid.Make[everything]().Example(seed)
		roundTrips(t, value)
		data, _ := exact.Append(nil, &value)
		if _, err := exact.Read(data[:seed%len(data)], new(everything)); err == nil {
			t.Fatalf("seed %d: a truncated value was read", seed)
		}
	}
}

type list struct{ Next *list }

func TestAwkwardValuesRoundTrip(t *testing.T) {
	type stamped struct {
		time.Time
		Count int
	}
	roundTrips(t, "\xff\x00")
	roundTrips(t, [][]int{nil, {}})
	roundTrips(t, [][]byte{nil, {}})
	roundTrips(t, []map[int]int{nil, {}})
	roundTrips(t, []*int{nil, new(0)})
	roundTrips(t, complex(1, math.Inf(-1)))
	roundTrips(t, list{&list{&list{}}})
	roundTrips(t, stamped{time.Unix(1, 2).UTC(), 3})
	roundTrips(t, map[string]time.Time{"a": time.Unix(1, 2), "b": {}})
	roundTrips(t, netip.MustParseAddr("fe80::1%eth0"))
	roundTrips(t, new(big.Int).Lsh(big.NewInt(-3), 200))
	for _, f := range []float64{math.NaN(), math.Copysign(0, -1)} {
		if got := clone(t, f); math.Float64bits(got) != math.Float64bits(f) {
			t.Errorf("got %v, want %v", got, f)
		}
	}
}

func refusal[T any](value T) (err error) {
	_, err = exact.Describe[T]()
	if err == nil {
		_, err = exact.Append(nil, &value)
	}
	return err
}

func TestWhatWouldChangeIsRefused(t *testing.T) {
	type hidden struct{ secret int }
	type promoted struct {
		time.Time
		count int
	}
	ring := &list{}
	ring.Next = ring
	for want, err := range map[string]error{
		"field secret":    refusal(map[string][]hidden{"": {{secret: 1}}}),
		"field count":     refusal(promoted{count: 1}),
		"type error":      refusal(struct{ Err error }{}),
		"type func()":     refusal(func() {}),
		"contains itself": refusal(ring),
		"zone CET":        refusal(time.Unix(0, 0).In(time.FixedZone("CET", 3600))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestSizeFollowsReferences(t *testing.T) {
	type node struct {
		name  string
		data  []int32
		other any
		self  *node
	}
	n := &node{name: strings.Repeat("x", 1000), data: make([]int32, 0, 1000), other: map[bool]string{true: strings.Repeat("y", 1000)}}
	n.self = n
	if size := exact.Size(&n); size < 6000 || size > 6500 {
		t.Errorf("got %d bytes, want a little over 6000", size)
	}
}
