package codec

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"github.com/streamer/streamer/connectors/fs"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/testutil/expect"
	"github.com/streamer/streamer/operators"
)

type audit struct {
	At time.Time `json:"at"`
}

type category struct {
	audit
	Name    string  `json:"name,omitempty"`
	Rank    int     `json:",string"`
	Weight  float32 `json:"weight"`
	Skipped bool    `json:"-"`
	Host    netip.Addr
	Blob    []byte
	Raw     json.RawMessage
	Counts  map[int][]uint64
	Parent  *category
}

func TestNestedTypesFollowEncodingJSON(t *testing.T) {
	expect.Equal(t, nestedType(reflect.TypeFor[[]category](), types.String, nil).String(),
		"list<struct<at:time, name:text, Rank:text, weight:float32, Host:text, Blob:text, Raw:json, Counts:map<list<uint64>>, Parent:json>>")
	expect.Equal(t, nestedType(reflect.TypeFor[map[string]struct{ Name, NAME int }](), types.String, nil).String(), "map<json>")
}

func TestNestedValuesComeBackFromParquet(t *testing.T) {
	type product struct{ Categories []category }
	leaf := category{
		audit: audit{time.Date(2024, 5, 1, 10, 0, 0, 123456000, time.UTC)}, Name: "é\n", Rank: 3, Weight: 0.1, Host: netip.MustParseAddr("10.0.0.1"),
		Blob: []byte{0xff}, Raw: json.RawMessage(`{"a":1}`), Counts: map[int][]uint64{1: {1 << 63}, 2: {}, 3: nil}, Parent: &category{Raw: json.RawMessage(`1`)},
	}
	want := []product{{[]category{leaf, leaf}}, {}, {[]category{}}}
	t.Chdir(t.TempDir())
	p := flow.New(flow.Options{})
	fs.To(operators.FromSlice(p, want), Parquet[product](), fs.Output{Path: "out.parquet"})
	expect.NoError(t, p.Run(t.Context()))
	got, err := operators.Collect(t.Context(), fs.Read(flow.New(flow.Options{}), Parquet[product](), "out.parquet"))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
